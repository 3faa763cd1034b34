// Where a copy comes from, and how it ends: found on disk, salvaged, adopted, or given up.

#pragma once

#include <string>

#include "clogengine/live/healing/start_gate.h"
#include "clogengine/live/syncing/barriers.h"
#include "clogengine/rules/recovery_plan.h"

namespace clogfs {

struct FoundState {
  RecoveryPlan Plan() const { return PlanRecovery(condition, lineage); }
  bool IsToBeReplayed() const { return Plan().action == RecoveryPlan::Action::kReplay; }

  StateCondition condition = StateCondition::kVoid;
  std::shared_ptr<SecondCopy> copy;
  LineageFacts lineage;
};

class Protection {
 public:
  Protection(const EngineWorld& world, Lifecycle& lifecycle, Journal& journal, Lineage& lineage,
             NativeDirectories& natives, DamageLedger& damage, Trash& trash, Room& room,
             Healer& healer, Barriers& barriers, StartGate& start_gate, Counters& counters)
      : world_(world),
        lifecycle_(lifecycle),
        journal_(journal),
        lineage_(lineage),
        natives_(natives),
        damage_(damage),
        trash_(trash),
        room_(room),
        healer_(healer),
        barriers_(barriers),
        start_gate_(start_gate),
        counters_(counters) {}

  // For a new worker. It migrates the state, and changes nothing else.
  FoundState FindState();
  // Heals from what is left of an unreadable state. Null if that is of no use.
  std::shared_ptr<SecondCopy> Salvage(Suspicions& suspicions, Occasion occasion);
  // Starts the copy's lineage from pg_control as it is now, and turns protection on.
  void Protect(std::shared_ptr<SecondCopy> copy, bool adopted);
  // Turns it off unless what others do to the native files can be seen.
  void Watch();

  // Voids a state that has come to harm, after making what use it can of it.
  void GiveUpState(const std::string& reason);

  // With protection off and the daemon not at rest: takes the native files as right, but for what
  // the start gate finds, and starts a new catalog. Unless it has adopted, protection stays off.
  enum class Adoption { kDone, kMustWait, kFailed };
  Adoption Adopt(bool ungated_server_runs);

 private:
  std::string WhyStateIsUnusable() const;
  FoundState OpenState() const;
  void StayOff(const std::string& reason);
  void TrashOldCatalog();

  const EngineWorld& world_;
  Lifecycle& lifecycle_;
  Journal& journal_;
  Lineage& lineage_;
  NativeDirectories& natives_;
  DamageLedger& damage_;
  Trash& trash_;
  Room& room_;
  Healer& healer_;
  Barriers& barriers_;
  StartGate& start_gate_;
  Counters& counters_;

  std::optional<std::string_view> last_obstacle_;
};

}  // namespace clogfs
