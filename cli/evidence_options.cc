#include "cli/evidence_options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

namespace clogfs {
namespace {

std::vector<std::string> CtidsOf(const RowSample& sample) {
  std::vector<std::string> ctids;
  ctids.reserve(sample.first.size());
  for (const RowPlace place : sample.first) ctids.push_back(CtidText(place));
  return ctids;
}

std::string SampleText(const RowSample& sample) {
  std::vector<std::string> ctids = CtidsOf(sample);
  ctids.resize(std::min(ctids.size(), kRowsInSample));
  return fmt::format("{}{}", fmt::join(ctids, " "), sample.rows > ctids.size() ? " ..." : "");
}

}  // namespace

void EvidenceOptions::AddTo(CLI::App& app) {
  app.add_option(
         "--from", wishes_.paths,
         "A standby's data directory, an unpacked backup or a folder of WAL; may be repeated")
      ->type_name("DIR")
      ->allow_extra_args(false);
  app.add_option_function<std::string>(
         "--restore-command", [this](const std::string& command) { command_ = command; },
         "Fetches archived WAL, with %f and %p as in postgresql.conf")
      ->type_name("CMD");
}

OutsideWishes EvidenceOptions::Read(const DataDirectory& data) const {
  if (!command_) return wishes_;
  RequireRestoreCommand(*command_);
  // Backup tools look for their settings and keys in the home of the server's user.
  TakeOwnersEnvironment(data);
  return {wishes_.paths, *command_};
}

Json SourceJson(const EvidenceSource& source) {
  return {{"source", source.name},
          {"kind", std::array{"wal", "backup", "rows"}.at(static_cast<size_t>(source.kind))},
          {"standing",
           std::array{"proven", "unproven", "unused"}.at(static_cast<size_t>(source.standing))},
          {"remark", source.remark.empty() ? Json() : Json(source.remark)}};
}

std::string SourceText(const EvidenceSource& source) {
  return source.name.starts_with("the ") ? source.name : fmt::format("{:?}", source.name);
}

Json RelationJson(const AffectedRelation& relation) {
  const auto call = [&](const char* function) {
    const std::string text = relation.damaged.rows > 0 ? SurgeryCall(function, relation) : "";
    return text.empty() ? Json() : Json(text);
  };
  return {{"database", OrNull(relation.name.database)},
          {"schema", OrNull(relation.name.schema)},
          {"name", OrNull(relation.name.name)},
          {"toast_of", OrNull(relation.name.toast_of)},
          {"file", relation.file},
          {"rows", relation.affected.rows},
          {"ctids", CtidsOf(relation.affected)},
          {"damaged_rows", relation.damaged.rows},
          {"damaged_ctids", CtidsOf(relation.damaged)},
          {"freeze_call", call("heap_force_freeze")},
          {"kill_call", call("heap_force_kill")}};
}

std::string RelationText(std::string_view label, const AffectedRelation& relation,
                         PostgresVersion version) {
  std::string text =
      fmt::format("{}: {} of {}: {}\n", label, Counted(relation.affected.rows, "row"),
                  relation.Text(), SampleText(relation.affected));
  if (relation.damaged.rows == 0) return text;
  text += fmt::format("  damaged: {} whose transaction cannot be looked up: {}\n",
                      Counted(relation.damaged.rows, "row"), SampleText(relation.damaged));
  if (!relation.name.name) return text;
  return text +
         fmt::format(
             "  hint: Restore the table if you can. If not, copy the data directory, and in that "
             "database run CREATE EXTENSION pg_surgery{}. Then keep {} with the first call, or "
             "remove them with the second. Some may be old versions, which would come back beside "
             "the new. So afterwards, dump the table, weed out doubled keys, and reload it:\n    "
             "{}\n    {}\n",
             version < kPostgres14 ? ", which comes with PostgreSQL only from 14" : "",
             relation.damaged.rows > kDamagedRowsListed
                 ? fmt::format("the first {} rows", kDamagedRowsListed)
                 : "the rows",
             SurgeryCall("heap_force_freeze", relation), SurgeryCall("heap_force_kill", relation));
}

Json PassedOverJson(const PassedOverList& passed_over) {
  Json list = Json::array();
  for (const PassedOver& one : passed_over.named) {
    list.push_back({{"file", one.file}, {"message", one.message}});
  }
  return list;
}

std::string PassedOverText(const PassedOverList& passed_over) {
  std::string text;
  for (const PassedOver& one : passed_over.named) text += "skipped: " + one.message + "\n";
  return passed_over.more > 0 ? text + fmt::format("skipped: {} more\n", passed_over.more) : text;
}

}  // namespace clogfs
