// Tries a plan on a trial server. It holds back the transactions that would break a table, and
// tries again, until all that is still wrong was so before.

#pragma once

#include "clogengine/audit/repair/planner.h"
#include "clogengine/audit/repair/trial_checks.h"

namespace clogfs {

class Rehearsal {
 public:
  // `hints` is null unless the plan edits tables. `interrupted` are the files of those that an
  // earlier run has edited. Throws a Problem if it needs a trial server, and can have none.
  Rehearsal(Judge& judge, const ServerPrograms& programs, const RepairPlan& plan,
            const Misreading& misreading, HintRepair* hints,
            const std::set<std::string>& interrupted);

  // A sentence. Empty if there was nothing to ask.
  std::string Verified() const;
  // What no holding back mends.
  std::vector<Leftover> Damage() const;
  // Those for which that will fail come last.
  const std::vector<const Table*>& to_reindex() const { return to_reindex_; }
  // The rows that are held back, by table.
  const std::map<const Table*, std::vector<RowPlace>>& left_out() const { return left_out_; }
  std::map<const Table*, Bytes> CopyOutHeldRows() const;

 private:
  using Holding = HintRepair::Holding;

  void FindMisreadValues(const Misreading& misreading);
  std::unique_ptr<TrialServer> Prepare(Holding holding) const;
  TrialAnswer Try(Holding holding) const;
  bool FailedBefore(const Objection& one);
  bool HoldCauses(const std::vector<Objection>& objections);

  Judge& judge_;
  const ServerPrograms programs_;
  HintRepair* const hints_;
  const std::vector<Table>& tables_ = judge_.evidence().tables().all();
  const TrialChecks checks_{tables_};
  std::vector<SegmentId> segments_;
  std::set<const Table*> changed_;
  std::set<const Table*> only_read_;

  std::optional<TrialAnswer> as_found_;  // With every misjudged transaction held back.
  TrialAnswer answer_;
  std::vector<const Table*> to_reindex_;
  std::map<const Table*, std::vector<RowPlace>> left_out_;
};

}  // namespace clogfs
