// --from and --restore-command, and how the evidence and the rows that depend on it are shown.

#pragma once

#include "cli/audit_output.h"
#include "clogengine/audit/evidence/claim.h"
#include "clogengine/audit/evidence/named_sources.h"
#include "clogengine/audit/judge/row_rules.h"

namespace clogfs {

class EvidenceOptions {
 public:
  void AddTo(CLI::App& app);
  bool Given() const { return !wishes_.paths.empty() || command_.has_value(); }

  // Call it before becoming the data directory's owner. Throws a Problem.
  OutsideWishes Read(const DataDirectory& data) const;

 private:
  OutsideWishes wishes_;
  std::optional<std::string> command_;
};

Json SourceJson(const EvidenceSource& source);
// Such as "pg_wal" in its quotes, or: the restore command.
std::string SourceText(const EvidenceSource& source);

Json RelationJson(const AffectedRelation& relation);
// A line for the table, and one for its damaged rows, if it has any.
std::string RelationText(std::string_view label, const AffectedRelation& relation,
                         PostgresVersion version);

Json PassedOverJson(const PassedOverList& passed_over);
std::string PassedOverText(const PassedOverList& passed_over);

}  // namespace clogfs
