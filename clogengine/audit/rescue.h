// Adds to a repair's plan what the WAL, backups and rows can rebuild.
//
// It never guesses. If a row depends on an entry that stays unknown, nothing is rebuilt, unless the
// user has said what to assume.

#pragma once

#include "clogengine/audit/repair/hint_repair.h"
#include "clogengine/audit/repair/planner.h"

namespace clogfs {

struct RescueWishes {
  OutsideWishes outside;
  std::optional<EntryValue> assume;  // The status of an unknown XID that a row needs.
  bool hints = false;
  bool use_unproven = false;
  std::function<void(SegmentId, const Rebuilt&)> observe;  // As a cross-check's.
};

// False if the copy mends all that is wrong beyond doubt, so that no table need be read.
bool WantsRescue(const RepairPlan& plan, const RescueWishes& wishes);

class Rescue {
 public:
  // The plan can be applied for as long as this lives. Throws a Problem.
  Rescue(const ClusterView& view, const CheckReport& report, Sources& sources,
         const RescueWishes& wishes, const Meter& meter, RepairPlan& plan);

  Evidence& evidence() { return *evidence_; }
  const CrossCheck& cross_check() const { return *cross_check_; }
  const Tally& tally() const { return tally_; }
  // Whether rows depend on unknown entries, and nothing is to be assumed.
  bool blocked() const { return tally_.needed > 0 && !wishes_.assume; }
  // Those rows.
  const std::vector<AffectedRelation>& undecided() const { return undecided_; }
  // Null unless hints are to be mended.
  const HintRepair* hints() const { return hints_ ? &*hints_ : nullptr; }

 private:
  void Examine(const CheckReport& report, const WalDepth& fetched);
  Bytes Restored(SegmentId segment, Bytes content) const;
  void AddSteps();
  bool DoubtsCopy(const CheckedSegment& one) const;
  void WithdrawDoubtedSteps();
  void LeaveQueue(const CheckReport& report);
  void FindUndecidedRows();
  void LeaveUnknown();
  void LeaveHints();

  const ClusterView& view_;
  Sources& sources_;
  const RescueWishes wishes_;
  const Meter meter_;
  RepairPlan& plan_;
  const Outside outside_;
  Troubles troubles_;
  std::set<PageId> borrowed_;  // Lost pages that the copy has, beyond one that it lacks.
  std::optional<Evidence> evidence_;
  std::optional<CrossCheck> cross_check_;
  Tally tally_;
  std::vector<AffectedRelation> undecided_;
  std::optional<HintRepair> hints_;
};

}  // namespace clogfs
