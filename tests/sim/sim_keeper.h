// Kills the worker between any two of its disk calls, starts another, and resends open requests.
//
// A thread cannot be stopped in the middle of the engine. So a death takes a snapshot of all that
// outlives a worker, lets the open requests run out unobserved, and then goes back to the snapshot.

#pragma once

#include <exception>

#include "tests/sim/cluster.h"

namespace clogfs::sim {

class SimKeeper {
 public:
  // What `take_over` throws ends every request, then and later.
  SimKeeper(Cluster& cluster, std::function<void()> take_over)
      : cluster_(cluster), take_over_(std::move(take_over)) {}

  // Empty to spare the worker after all.
  void KillAfter(std::optional<uint64_t> disk_calls) { calls_left_ = disk_calls; }
  // To be called before each disk call.
  void CountCall();
  // While this holds, nothing that happens on the disk counts.
  bool WorkerIsDead() const { return remains_.has_value(); }

  // Runs a request, and runs it again whenever the worker has died before answering.
  void Serve(const std::function<void()>& request);
  void AwaitWorker();

 private:
  void Replace();

  Cluster& cluster_;
  const std::function<void()> take_over_;
  std::optional<uint64_t> calls_left_;
  std::optional<Cluster::Remains> remains_;
  int open_requests_ = 0;
  bool replacing_ = false;
  std::exception_ptr failure_;
};

}  // namespace clogfs::sim
