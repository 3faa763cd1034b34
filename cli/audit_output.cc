#include "cli/audit_output.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <ostream>

#include "cli/terminal_text.h"
#include "clogengine/audit/report/check.h"
#include "clogengine/audit/report/impact.h"

namespace clogfs {

void FormatOption::Print(Console console, const Json& json, const std::string& text) const {
  console.out << (format_ == "json" ? JsonText(json, 2) + "\n" : ForStandardOutput(text));
  console.Flush();
}

void FormatOption::Print(Console console, Json json, const std::string& text,
                         const Coverage& coverage, PostgresVersion version) const {
  const std::string last_lines = AddCoverage(json, coverage, version);
  Print(console, json, text + last_lines);
}

std::string AddCoverage(Json& json, const Coverage& coverage, PostgresVersion version) {
  const CoverageInWords account = AccountOf(coverage, version);
  std::string last_lines = fmt::format("Checked: {}.\n", fmt::join(account.checked, ", "));
  Json not_checked = Json::array();
  for (const auto& [file, message] : account.not_checked) {
    not_checked.push_back({{"file", file}, {"message", message}});
    last_lines += fmt::format("Not checked: {}.\n", message);
  }
  json["coverage"] = {
      {"complete", coverage.IsComplete()},
      {"checked", account.checked},
      {"not_checked", not_checked},
      {"tables", coverage.has_read_rows ? Json(coverage.tables) : Json()},
      {"tables_read", coverage.has_read_rows ? Json(coverage.tables_read) : Json()}};
  return last_lines;
}

Meter MeterOn(ProgressLine& line) {
  if (!line.IsShown()) return {};
  return [&line](std::string_view what, uint64_t bytes, uint64_t total) {
    line.Show(
        fmt::format("reading {}", what),
        fmt::format("{} MiB", bytes / kMiB) +
            (total > 0 ? fmt::format(" of {} ({}%)", total / kMiB, 100 * bytes / total) : ""));
  };
}

void HintedLines::Add(std::string_view label, const std::string& message, const std::string& hint) {
  if (hint != hint_) text_ = Text();
  text_ += fmt::format("{}: {}\n", label, message);
  hint_ = hint;
}

std::string HintedLines::Text() const {
  return hint_.empty() ? text_ : text_ + "  hint: " + hint_ + "\n";
}

Json SourceJson(const EvidenceSource& source) {
  return {{"source", source.name},
          {"kind", std::array{"wal", "backup", "rows"}.at(static_cast<size_t>(source.kind))},
          {"standing",
           std::array{"proven", "unproven", "unused"}.at(static_cast<size_t>(source.trust))},
          {"remark", OrNull(source.remark)}};
}

std::string SourceText(const EvidenceSource& source) {
  return source.name.starts_with("the ") ? source.name : fmt::format("{:?}", source.name);
}

Json RelationsJson(const std::vector<AffectedRelation>& relations, PostgresVersion version) {
  Json list = Json::array();
  for (const AffectedRelation& one : relations) {
    const TableName& name = one.table.name;
    list.push_back({{"database", OrNull(name.database)},
                    {"schema", OrNull(name.schema)},
                    {"name", OrNull(name.name)},
                    {"toast_of", OrNull(name.toast_of)},
                    {"file", one.table.file},
                    {"rows", one.affected.rows},
                    {"ctids", one.affected.Ctids()},
                    {"vacuum_rows", one.vacuum_rows},
                    {"damaged_rows", one.damaged.rows},
                    {"damaged_ctids", one.damaged.Ctids()},
                    {"vacuum_calls", VacuumCalls(one, version)},
                    {"freeze_call", OrNull(SurgeryCall("heap_force_freeze", one))},
                    {"kill_call", OrNull(SurgeryCall("heap_force_kill", one))}});
  }
  return list;
}

std::string RelationText(std::string_view label, const AffectedRelation& relation,
                         const DataDirectory& data) {
  const PostgresVersion version = data.version;
  const std::string table = relation.table.Text();
  std::string text;
  if (relation.vacuum_rows > 0)
    text += fmt::format("for VACUUM only: {} of {}\n", Counted(relation.vacuum_rows, "row"), table);
  if (relation.affected.rows > 0)
    text += fmt::format("{}: {} of {}: {}\n", label, Counted(relation.affected.rows, "row"), table,
                        relation.affected.Text());
  if (relation.damaged.rows == 0) return text;
  text += fmt::format(
      "  damaged: {} whose transaction {}: {}\n", Counted(relation.damaged.rows, "row"),
      relation.cure ? "should have been frozen" : "cannot be looked up", relation.damaged.Text());
  if (!relation.other_cause.empty())
    return text + fmt::format("  hint: Leave these rows alone. They may be sound, since {}.\n",
                              relation.other_cause);
  if (!relation.table.name.name) return text;
  if (relation.removed_xid) {
    text += fmt::format(
        "  hint: First try \"{} --xid {} --apply\", with any backup or archive, which may bring "
        "their outcomes back. Then run \"clogfs impact\" again.\n",
        RepairInvocation(data), *relation.removed_xid);
  }
  if (relation.cure) {
    return text + fmt::format(
                      "  hint: The file is older than its table's last VACUUM, so it may lack "
                      "later changes. Restore the table "
                      "if you can. If not, run this in that database, as a superuser:\n    {}\n",
                      fmt::join(VacuumCalls(relation, version), "\n    "));
  }
  return text +
         fmt::format(
             "  hint: Restore the table if you can. If not, copy the data directory, and in that "
             "database run CREATE EXTENSION pg_surgery{}. Then keep {} with the first call, or "
             "remove them with the second. Some may be old versions, which would come back beside "
             "the new. So afterwards, dump the table, weed out doubled keys and deleted rows, and "
             "reload it:\n    "
             "{}\n    {}\n",
             version < kPostgres14 ? ", which comes with PostgreSQL only from 14" : "",
             relation.damaged.rows > RowSample::kMostDamaged
                 ? fmt::format("the first {} rows", RowSample::kMostDamaged)
                 : "the rows",
             SurgeryCall("heap_force_freeze", relation), SurgeryCall("heap_force_kill", relation));
}

Json SkippedJson(const Coverage& coverage) {
  Json list = Json::array();
  for (const Unseen& one : coverage.unseen)
    list.push_back({{"file", one.file}, {"message", one.message}});
  return list;
}

}  // namespace clogfs
