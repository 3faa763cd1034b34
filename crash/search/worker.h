// A process that tries one state after another, with a loopback network of its own. Threads ask,
// and it does the forking, which a process with threads cannot do safely.

#pragma once

#include "crash/search/trial.h"
#include "fusefs/ipc/channel.h"

namespace clogfs::crash {

class Worker {
 public:
  // The calling process must have only one thread.
  explicit Worker(const Trials& trials) : Worker(trials, Channel::Pair()) {}

  std::optional<Failure> Try(const State& state) const;

 private:
  Worker(const Trials& trials, std::pair<Channel, Channel> ends);

  const rig::Process process_;
  const Channel channel_;
};

}  // namespace clogfs::crash
