// One repair, from the evidence to the plan: collect, decide, and only then act.

#pragma once

#include "clogengine/audit/repair/rehearsal.h"
#include "clogengine/audit/repair/repairer.h"

namespace clogfs {

struct RescueOptions {
  SourceOptions sources;
  Question wanted;
  std::optional<EntryValue> assume;  // The status of an unknown XID that a row needs.
  bool hints = false;
  bool allow_stale = false;
  std::string bindir;   // Empty for that of postmaster.opts.
  std::string salvage;  // Empty for the usual folder.
  Meter meter;
};

// Rows that cannot come back.
struct SalvagedRows {
  Table table;
  uint64_t rows = 0;
  std::string file;  // Only the folder, until they are written.
};

class Rescue {
 public:
  // Changes nothing. Throws a Problem.
  Rescue(const std::function<ClusterView()>& look, const RescueOptions& options,
         Repairer& repairer);

  const RepairPlan& plan() const { return plan_; }
  Judge& judge() { return *judge_; }
  const Aftermath& aftermath() const { return aftermath_; }
  // As far as the rows and the WAL show.
  bool HasServedWrongAnswers() const;
  // What PostgreSQL has checked. Empty if nothing.
  std::string Verified() const { return rehearsal_ ? rehearsal_->Verified() : ""; }
  const std::vector<SalvagedRows>& salvaged() const { return salvaged_; }
  size_t TablesToReindex() const { return rehearsal_ ? rehearsal_->to_reindex().size() : 0; }
  const std::string& sql_file() const { return sql_file_; }  // Empty until it is written.
  void Apply();

 private:
  bool MayMendHints(const RescueOptions& options) const;
  void Plan();
  void Rehearse(const Misreading& misreading);
  void SaveWhatRemains();

  Repairer& repairer_;
  const std::set<std::string> interrupted_ = repairer_.InterruptedTables();
  std::unique_ptr<Judge> judge_;
  std::optional<ServerPrograms> programs_;
  Aftermath aftermath_;
  Bytes misread_;  // For a later --hints.
  std::optional<HintRepair> hints_;
  std::optional<Rehearsal> rehearsal_;
  RepairPlan plan_;
  std::string salvage_folder_;
  std::vector<SalvagedRows> salvaged_;
  std::string sql_file_;
};

}  // namespace clogfs
