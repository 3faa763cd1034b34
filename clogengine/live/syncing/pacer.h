// Keeps the disk ahead of the writes, so that they never have to run a barrier themselves, and a
// checkpoint's finds little to do. It is apart from Maintenance, which may wait long for the
// catalog.

#pragma once

#include <chrono>
#include <string>

#include "clogengine/live/syncing/journal.h"

namespace clogfs {

class Pacer {
 public:
  Pacer(Clock& clock, const EngineSettings& settings, const Lifecycle& lifecycle, Journal& journal)
      : clock_(clock), settings_(settings), lifecycle_(lifecycle), journal_(journal) {}

  // Does what is due, and returns how long the next call may wait. Failures are logged.
  std::chrono::milliseconds Step();

 private:
  void Work();

  Clock& clock_;
  const EngineSettings& settings_;
  const Lifecycle& lifecycle_;
  Journal& journal_;

  Clock::Instant next_writeback_;
  std::string last_failure_;
};

}  // namespace clogfs
