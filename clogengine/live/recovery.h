// Getting from whatever state is found to a copy that can be trusted. Any step may be interrupted:
// the next mount then starts over.

#pragma once

#include <string>

#include "clogengine/live/barriers.h"
#include "clogengine/live/start_gate.h"
#include "clogengine/rules/recovery_plan.h"

namespace clogfs {

class Recovery {
 public:
  Recovery(const EngineWorld& world, const EngineSettings& settings, Lifecycle& lifecycle,
           Journal& journal, Lineage& lineage, Segments& segments, Barriers& barriers,
           Counters& counters)
      : world_(world),
        lifecycle_(lifecycle),
        journal_(journal),
        lineage_(lineage),
        segments_(segments),
        barriers_(barriers),
        counters_(counters),
        start_gate_(world.inspect, world.files, lineage.control(), segments.history(), settings) {}

  // Runs before any request is served, at mount and when a new worker takes over. Throws if the
  // disk fails, or at mount, if the native files are damaged. If only the state cannot be kept, it
  // returns with protection off. Under a server it waits for no sync.
  void Run();

  // For a server that has just read the gate. Throws a Problem if it is starting on damaged files.
  void AdmitServer(bool starting);

  // What is left of a search that the start gate cut short, once a protected server runs. It may
  // take long, and needs a thread of its own. Null if there is none.
  std::function<void()> TakeSearch();

  // Voids a state that has come to harm, after making what use it can of it.
  void GiveUpState(const std::string& reason);

  // With protection off and the daemon not at rest: takes the native files as right, but for what
  // the start gate finds, and starts a new catalog. Unless it has adopted, protection stays off.
  enum class Adoption { kDone, kMustWait, kFailed };
  Adoption Adopt() { return Adopt(lifecycle_.UngatedServerRuns()); }

 private:
  struct OpenedState {
    StateCondition condition = StateCondition::kVoid;
    std::shared_ptr<SecondCopy> copy;
  };

  std::string WhyStateIsUnusable() const;
  OpenedState OpenState() const;
  Occasion OccasionOfRecovery() const;
  Suspicions Replay(const std::shared_ptr<SecondCopy>& copy);
  std::shared_ptr<SecondCopy> Salvage(Suspicions& suspicions, Occasion occasion);
  Suspicions HealInTheLogsRoom(SecondCopy& copy, Round round);
  void Protect(std::shared_ptr<SecondCopy> copy, bool adopted);
  void ContinueWith(std::shared_ptr<SecondCopy> copy);
  void TakeOverDebts(const Suspicions& suspicions);
  bool HasItsFiles(const SecondCopy& copy) const;
  bool WriteControlAgain(const SecondCopy* copy);
  void Judge(SecondCopy* copy, Suspicions suspicions, Moment moment);
  void Condemn();
  void Condemn(const std::map<SegmentId, PageSet>& damaged);
  Adoption Adopt(bool ungated_server_runs);
  void StayOff(const std::string& reason);
  void TrashOldCatalog();

  const EngineWorld& world_;
  Lifecycle& lifecycle_;
  Journal& journal_;
  Lineage& lineage_;
  Segments& segments_;
  Barriers& barriers_;
  Counters& counters_;
  StartGate start_gate_;

  std::optional<std::string_view> last_obstacle_;
  // For the next copy, or the present one, to record as condemned.
  std::map<SegmentId, PageSet> damaged_;
  bool awaits_salvage_ = false;
  bool judged_ = false;  // So `damaged_` is all that there is to know.
};

}  // namespace clogfs
