// Getting from whatever is on disk to files that a server may start on: at a mount, and again when
// a server starts. Any step may be interrupted: the next mount then starts over.

#pragma once

#include "clogengine/live/protection.h"

namespace clogfs {

class Recovery {
 public:
  Recovery(const EngineWorld& world, Lifecycle& lifecycle, Journal& journal, Lineage& lineage,
           DamageLedger& damage, Room& room, Healer& healer, StartGate& start_gate,
           Protection& protection)
      : world_(world),
        lifecycle_(lifecycle),
        journal_(journal),
        lineage_(lineage),
        damage_(damage),
        room_(room),
        healer_(healer),
        start_gate_(start_gate),
        protection_(protection) {}

  // Throws if the disk fails, or if the native files are damaged. If only the state cannot be kept,
  // it returns with protection off.
  void Mount();

  // For a server that has just read the gate. Throws a Problem if it is starting on damaged files.
  void AdmitServer(bool starting);

  // What is left of a search that the start gate cut short, once a protected server runs. It may
  // take long, and needs a thread of its own. Null if there is none.
  std::function<void()> TakeSearch();

 private:
  Suspicions Replay(const std::shared_ptr<SecondCopy>& copy, Occasion occasion);
  Suspicions HealInTheLogsRoom(SecondCopy& copy, Round round);
  void Judge(SecondCopy* copy, const Suspicions& suspicions, Moment moment);

  const EngineWorld& world_;
  Lifecycle& lifecycle_;
  Journal& journal_;
  Lineage& lineage_;
  DamageLedger& damage_;
  Room& room_;
  Healer& healer_;
  StartGate& start_gate_;
  Protection& protection_;

  bool awaits_salvage_ = false;
};

}  // namespace clogfs
