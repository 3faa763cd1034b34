#include "clogengine/audit/report/impact.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace clogfs {
namespace {

// With E, a backslash means the same whatever standard_conforming_strings says.
std::string Regclass(const TableName& name) {
  std::string text;
  for (const char letter : name.Quoted())
    text.append(letter == '\'' || letter == '\\' ? 2 : 1, letter);
  return fmt::format("{}'{}'::regclass", text.find('\\') != std::string::npos ? "E" : "", text);
}

}  // namespace

Impact ImpactOf(const Verdicts& verdicts, const Question& asked) {
  Impact impact{asked.Empty() ? verdicts.rows.affected : verdicts.rows.asked};
  std::set<SegmentId> segments(asked.segments.begin(), asked.segments.end());
  for (const GivenXid given : asked.xids)
    segments.insert(PageHolding(Slru::kXact, given.xid).segment);
  for (const Finding& one : verdicts.findings) {
    if (one.IsError() && one.verdict && (asked.Empty() || segments.contains(one.verdict->segment)))
      impact.damaged_segments.insert(one.verdict->segment);
    // With these, any row may be wrong.
    impact.fails |= one.kind == FindingKind::kOldWal || one.kind == FindingKind::kUnreadable ||
                    one.kind == FindingKind::kFailedSource ||
                    one.kind == FindingKind::kUnfinishedRepair ||
                    one.kind == FindingKind::kUnfinishedUndo;
  }
  const Coverage& coverage = verdicts.coverage;
  impact.fails |= std::ranges::any_of(impact.relations, &AffectedRelation::meets_damage) ||
                  coverage.LacksAny(Unseen::kUnreadableTable) ||
                  (!coverage.HasAllRows() && (!asked.Empty() || !impact.damaged_segments.empty()));
  return impact;
}

std::string SurgeryCall(std::string_view function, const AffectedRelation& relation) {
  if (!relation.table.name.name || relation.damaged.rows == 0 || !relation.other_cause.empty())
    return "";
  return fmt::format("SELECT {}({}, ARRAY['{}']::tid[]);", function, Regclass(relation.table.name),
                     fmt::join(relation.damaged.Ctids(), "', '"));
}

// The rows may have been pruned of the indexes before the old file came back.
std::vector<std::string> VacuumCalls(const AffectedRelation& relation, PostgresVersion version) {
  const TableName& name = relation.table.name;
  if (!relation.cure || !name.name || !relation.other_cause.empty()) return {};
  return {
      fmt::format(
          "UPDATE pg_catalog.pg_class SET relfrozenxid = '{}', relminmxid = '{}' WHERE oid = {};",
          relation.cure->xid, relation.cure->multixact, Regclass(name)),
      fmt::format("VACUUM (FREEZE{}) {};", version < kPostgres96 ? "" : ", DISABLE_PAGE_SKIPPING",
                  name.Quoted()),
      fmt::format("REINDEX TABLE {};", name.Quoted())};
}

}  // namespace clogfs
