// Getting from whatever state is found to a copy that can be trusted. Any step may be interrupted:
// the next mount then starts over.

#pragma once

#include <string>

#include "clogengine/live/gate.h"
#include "clogengine/live/mender.h"
#include "clogengine/live/start_gate.h"
#include "clogengine/pg/data_directory.h"

namespace clogfs {

struct RecoveryPlan {
  enum class Action { kReplay, kAdopt };
  Action action;
  const char* reason;  // Why it adopts.
};

constexpr RecoveryPlan PlanRecovery(StateCondition state, const LineageFacts& lineage) {
  using Action = RecoveryPlan::Action;
  switch (state) {
    case StateCondition::kAbsent:
      return {Action::kAdopt, "there was no state"};
    case StateCondition::kUnreadable:
      return {Action::kAdopt, "the state could not be read"};
    case StateCondition::kVoid:
      return {Action::kAdopt, "the state was void"};
    case StateCondition::kValid:
      break;
  }
  const std::optional<const char*> doubt = DoubtAbout(lineage);
  return doubt ? RecoveryPlan{Action::kAdopt, *doubt} : RecoveryPlan{Action::kReplay, ""};
}

struct AdoptionFacts {
  bool mounts_in_place = true;
  bool ungated_server_runs = false;
  bool server_lost_writes = false;
  bool others_are_at_work = false;
};

// Empty if the native files may be recorded now.
constexpr std::optional<std::string_view> ObstacleToAdopting(const AdoptionFacts& facts) {
  // Our directories may no longer be the cluster's, and their record would roll the real ones back.
  if (!facts.mounts_in_place) return "an SLRU directory's path no longer leads into its mount";
  if (facts.ungated_server_runs) return "a server has not come through the gate";
  // Whatever took the lost segment's place would pass for it.
  if (facts.server_lost_writes) return "a segment that the server was writing is lost";
  // The files of a restore that is half done would pass for a cluster.
  if (facts.others_are_at_work) return "the files are being changed, and no server has started";
  return std::nullopt;
}

class Recovery {
 public:
  struct Parts {
    PostgresVersion version;
    const NativeFiles& files;
    NativeDirectories& natives;
    NativeControl& control;
    ServerTracker& servers;
    Handover& handover;
    const StateFolder& state;
    Protection& protection;
    Gate& gate;
    Sentry& sentry;
    Mender& mender;
    Lineage& lineage;
    StartGate& start_gate;
    DamageHistory& history;
    Trash& trash;
    Counters& counters;
  };

  explicit Recovery(Parts parts) : parts_(parts) {}

  // Runs before any request is served, at mount and when a new worker takes over. Throws if the
  // native files cannot be made safe, or at mount, if they are damaged. If only the state cannot be
  // kept, it returns with protection off.
  void AtMount();

  // For a server that has just read the gate. Throws a Problem if it is starting on damaged files.
  void AdmitServer(bool starting);

  // Voids a state that has come to harm, after making what use it can of it.
  void GiveUpState(const std::string& reason);

  // With protection off and the daemon not at rest: takes the native files as right, but for what
  // the start gate finds, and starts a new catalog. Unless it has adopted, protection stays off.
  enum class Adoption { kDone, kMustWait, kFailed };
  Adoption Adopt() { return Adopt(parts_.servers.UngatedServerRuns()); }

 private:
  RecoveryPlan Plan(StateCondition condition, const SecondCopy* copy, bool bypassed) const;
  Occasion OccasionOfRecovery() const;
  Suspicions Replay(const std::shared_ptr<SecondCopy>& copy);
  std::shared_ptr<SecondCopy> Salvage(Suspicions& suspicions);
  void RewriteControl(const SecondCopy& copy);
  void Judge(SecondCopy* copy, Suspicions suspicions, Moment moment);
  void Condemn();
  Adoption Adopt(bool ungated_server_runs);
  void TrashOldCatalog();

  const Parts parts_;
  std::optional<std::string_view> last_obstacle_;
  // For the next copy, or the present one, to record as condemned.
  std::map<SegmentId, PageSet> damaged_;
  bool judged_ = false;  // So `damaged_` is all that there is to know.
};

}  // namespace clogfs
