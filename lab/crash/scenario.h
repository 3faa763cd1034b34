// One cluster's life through a series of power cuts.
//
// After each cut it is recovered twice from the same images: on the native files alone, in a
// snapshot that is thrown away, and through clogfs. The second goes on to the next cut.

#pragma once

#include <atomic>
#include <memory>

#include "clogengine/rules/sync_policy.h"
#include "lab/crash/aim.h"
#include "lab/crash/machine.h"
#include "lab/crash/recovery_check.h"
#include "lab/crash/workload.h"
#include "lab/live_daemon.h"

namespace clogfs::lab {

enum class Subject { kClogfs, kUnsafeControl, kNativeOnly };
enum class Layout { kOneDisk, kWalApart, kStandby };

// Any twelve seeds in a row cover every combination of the first three.
struct Shape {
  Mode mode;
  std::string filesystem;
  Layout layout;
  bool on_thread_pool;
  bool evicts_xact;

  static Shape Of(uint64_t seed);
  std::string Name() const;
};

inline constexpr const char* kAcknowledgedCommits = "commits acknowledged to the clients";

class Scenario {
 public:
  // `prepared` is a stopped cluster from PrepareCluster. `folder` must not exist yet.
  Scenario(const Cluster& prepared, const Path& folder, Subject subject, uint64_t seed,
           Tally& tally);
  ~Scenario();

  const Shape& shape() const { return shape_; }

  // Cuts the power and recovers on the native files. Returns where the cut fell. Throws on a loss.
  Aim Cut(Aim aim);
  // Recovers from the last cut through clogfs, unless that has been done. Throws on a loss.
  void Recover();

  // Copies the images from the last cut, and the logs.
  void KeepEvidence(const Path& to);

 private:
  void Install(const Cluster& prepared);
  void Boot();
  void MountSubject();
  std::vector<std::string> MountOptions() const;
  void DisturbDaemon();
  void KillDaemonAndClearMounts(Workload& load);
  std::unique_ptr<Workload> StartLoad(Ledger& ledger);
  void RunLoadForAWhile(Ledger& ledger);
  void FinishLoad(Workload& load);
  // These return whether the cut fell where it was aimed.
  bool AwaitCut(Aim aim);
  bool CutUnderLoad(Aim aim);
  bool CutDuringRecovery(Aim aim);
  bool CutDuringPromotion();
  bool CutDuringPointInTimeRecovery();

  const Subject subject_;
  const Shape shape_;
  const Hardware hardware_;
  const LiveDaemon daemon_{hardware_.DataDirectory()};
  Dice dice_;
  Tally& tally_;
  Ledger ledger_;
  const Sights sights_;
  std::unique_ptr<Cluster> primary_;  // Only for a standby. It never loses power.
  std::unique_ptr<Machine> machine_;
  std::optional<Observation> seen_natively_;
  bool may_adopt_ = false;
  std::atomic<bool> server_may_fail_ = false;  // Even with the power on.
};

}  // namespace clogfs::lab
