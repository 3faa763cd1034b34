// One stretch of a history, from a boot to a crash. It keeps a cluster and its model side by side,
// makes the disk fail, and takes a crash point before each call that follows a change.

#pragma once

#include "tests/sim/cluster.h"
#include "tests/sim/model.h"
#include "tests/sim/sim_keeper.h"

namespace clogfs::sim {

// The disk and the model at one instant.
struct Snapshot {
  DiskImage image = EmptyCluster();
  Model model;

  Snapshot AfterPowerCut(Random& random) const;
  Snapshot OnlyDurable() const;
};

struct Fault {
  int error;              // EIO strikes any call, and ENOSPC those that allocate.
  uint64_t spared_calls;  // Of those that it could strike.
  bool lasting;           // It goes on until a caller has seen an error.
};

// A new worker has rightly refused to take over, or barriers rightly fail for good. The run ends.
struct ServerMustStop {};

using CallTracer = std::function<void(const Call&)>;

class Run {
 public:
  Run(Snapshot start, uint64_t seed, const EngineSettings& settings = SmallSettings());

  Cluster& cluster() { return cluster_; }
  SimKeeper& keeper() { return keeper_; }
  Model& model() { return model_; }
  Random& random() { return random_; }
  const EngineSettings& settings() const { return settings_; }
  Snapshot Now() { return {cluster_.image(), model_}; }
  InodeNumber Marker() { return StateMarker(cluster_.image()); }

  void Mount();
  // Mounts after a crash. What the recovery serves becomes the start of every page's history.
  void Recover();

  // Repeats a request that failed because of a fault, or whose worker died. Any other failure is a
  // Violation.
  void Insist(const std::function<void()>& request);
  // Ends the run over writes that the engine has rightly called lost.
  [[noreturn]] void Stop();
  void Arm(const Fault& fault) { fault_ = fault; }
  void NoteLostName() {
    if (name_lost_under_ == kNoInode) name_lost_under_ = Marker();
  }
  uint64_t faults_struck() const { return faults_struck_; }
  uint64_t takeovers() const { return takeovers_; }

  void Trace(CallTracer tracer) { tracer_ = std::move(tracer); }
  // From now on, keeps one in so many crash points.
  void KeepCrashPoints(uint64_t one_in) { keep_one_in_ = one_in; }
  void MarkCrashPoint();
  const std::vector<Snapshot>& crash_points() const { return crash_points_; }

 private:
  int BeforeCall(const Call& call);
  void Retry(const std::function<void()>& action);
  void TakeOver();
  void WriteOffAtTakeover();

  const EngineSettings settings_;
  Random random_;
  Model model_;
  Cluster cluster_;
  SimKeeper keeper_{cluster_, [this] { TakeOver(); }};

  CallTracer tracer_;
  std::optional<Fault> fault_;
  uint64_t faults_struck_ = 0;
  uint64_t takeovers_ = 0;
  InodeNumber name_lost_under_ = kNoInode;
  uint64_t keep_one_in_ = 0;
  std::pair<Serial, Tick> last_marked_;
  std::vector<Snapshot> crash_points_;
};

}  // namespace clogfs::sim
