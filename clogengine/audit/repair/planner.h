// Deciding what a repair writes, and what it must leave. It is a pure function of the verdicts, and
// nothing changes the plan afterwards.
//
// - Every error is either mended by the plan or left over, so "Done" means that none remains.
// - It never guesses. If rows may depend on an unknown entry, only what the copies alone mend is
//   written, unless the user has said what to assume.
// - If a named source has failed, or a write would reach another cluster, nothing is written.

#pragma once

#include "clogengine/audit/cluster/links.h"
#include "clogengine/audit/repair/hint_repair.h"

namespace clogfs {

// Something that the plan leaves as it is, or of which it cannot be sure.
struct Leftover {
  std::string file;
  std::string message;
  std::string hint;
};

struct RepairPlan {
  // What becomes of an earlier repair that was cut off.
  enum class Earlier { kNone, kFinished, kLeft };

  // The copy mends all that is wrong beyond doubt, so that no table need be read.
  bool IsCertain() const;

  std::vector<std::string> directories;  // To be made first.
  std::vector<SegmentVerdict> steps;
  std::vector<HintedRelation> tables;  // Those whose pages are edited.
  Earlier earlier = Earlier::kNone;
  bool may_write = false;
  std::vector<Leftover> leftovers;
  std::vector<Leftover> doubts;
  // The command that goes on from here. Empty if none does, or the user must choose.
  std::string next;
  bool next_does_all = false;  // So it can be run in place of this plan.
};

// What must be replayed before a table's page may be edited.
enum class Replay { kNone, kOfACrash, kOfAStandby, kOfABackup };
Replay ReplayOf(const Bounds& bounds);

struct PlanInputs {
  const DataDirectory& data;
  const Verdicts& verdicts;
  Replay replay = Replay::kNone;
  std::string replay_command;
  bool is_fresh_from_a_reset = false;
  const Aftermath* aftermath = nullptr;
  std::optional<std::vector<HintedRelation>> hints;  // Empty unless they are to be mended.
  std::set<std::string> interrupted_tables;
  std::set<std::string> linked_folders;  // All that may be links, whether written or not.
  LinkTest links;
};

RepairPlan PlanRepair(const PlanInputs& inputs);

// A mount could take what the step writes for damage, and heal it away.
inline bool VoidsState(const SegmentVerdict& step) {
  return step.restoration.contradicts_copy || step.rebuilt.any();
}

std::vector<Leftover> ForeignAmong(const std::set<std::string>& paths, const LinkTest& links);

}  // namespace clogfs
