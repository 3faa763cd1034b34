#include "clogengine/audit/judge/row_rules.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace clogfs {

void RowSample::Add(RowPlace place, size_t most_kept) {
  if (rows++ < most_kept) first.push_back(place);
}

std::string AffectedRelation::Text() const {
  std::string text = name.name ? name.Quoted() : fmt::format("the file {:?}", file);
  if (name.toast_of) text += fmt::format(" (the long values of {})", *name.toast_of);
  // A name may hold anything, even a line break.
  std::ranges::replace_if(
      text, [](unsigned char c) { return std::iscntrl(c) != 0; }, '?');
  return name.database ? fmt::format("{} in the database {:?}", text, *name.database) : text;
}

void NameAndSort(const ClusterView& view, std::vector<AffectedRelation>& relations) {
  std::set<std::string> paths;
  for (const AffectedRelation& one : relations) paths.insert(one.file);
  const std::map<std::string, RelationName> names = NameRelations(view, paths);
  for (AffectedRelation& one : relations) one.name = names.at(one.file);
  std::ranges::stable_sort(relations, std::greater(),
                           [](const AffectedRelation& one) { return one.affected.rows; });
}

std::string CtidText(RowPlace place) { return fmt::format("({},{})", place.block, place.item); }

std::string SurgeryCall(std::string_view function, const AffectedRelation& relation) {
  if (!relation.name.name) return "";
  std::string table;
  for (const char letter : relation.name.Quoted()) {
    table.append(letter == '\'' || letter == '\\' ? 2 : 1, letter);
  }
  std::vector<std::string> ctids;
  ctids.reserve(relation.damaged.first.size());
  for (const RowPlace place : relation.damaged.first) ctids.push_back("'" + CtidText(place) + "'");
  // With E, a backslash means the same whatever standard_conforming_strings says.
  return fmt::format("SELECT {}({}'{}'::regclass, ARRAY[{}]::tid[]);", function,
                     table.find('\\') != std::string::npos ? "E" : "", table,
                     fmt::join(ctids, ", "));
}

}  // namespace clogfs
