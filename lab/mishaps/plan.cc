#include "lab/mishaps/plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "lab/rig.h"

namespace clogfs::lab::mishaps {
namespace {

using Odds = std::vector<std::pair<Verb, uint64_t>>;

class Planner {
 public:
  explicit Planner(uint64_t seed) : dice_(seed) {}

  Plan Make() {
    plan_.at_segment_end = dice_.Percent(35);
    plan_.minimal_wal = dice_.Percent(25);
    plan_.commit_times = dice_.Percent(25);
    far_evictions_ = dice_.Percent(35) ? 1 : 0;
    if (dice_.Percent(45)) WhileStopped();
    for (uint64_t rounds = dice_.Between(1, 3); rounds > 0; --rounds) {
      Start();
      const size_t snapshots_before = snapshots_;
      WhileRunning(dice_.Between(1, 4));
      // Only a crash leaves pg_control as a live snapshot has it, which is the hard case.
      Add(Choose({{Verb::kStop, snapshots_ > snapshots_before ? 1 : 6},
                  {Verb::kStopImmediately, 3},
                  {Verb::kKillServer, 2},
                  {Verb::kKillDaemonAndServer, 1}}));
      WhileStopped();
    }
    Start();
    WhileRunning(dice_.Between(0, 2));
    Add(Verb::kRead);
    return plan_;
  }

 private:
  // A fault takes several particular actions and the absence of others. So each sequence favours
  // some verbs and nearly leaves out others, which meets far more such runs than even odds do.
  uint64_t Taste(Verb verb) {
    constexpr std::array<uint64_t, 3> kTastes = {1, 8, 24};
    return tastes_.try_emplace(verb, kTastes.at(dice_.Between(0, 2))).first->second;
  }

  Verb Choose(Odds odds) {
    uint64_t total = 0;
    for (auto& [verb, weight] : odds) total += weight *= Taste(verb);
    uint64_t roll = dice_.Between(0, total - 1);
    for (const auto& [verb, weight] : odds) {
      if (roll < weight) return verb;
      roll -= weight;
    }
    return odds.back().first;
  }

  void Start() {
    const Verb verb = Choose({{Verb::kRun, 5},
                              {Verb::kStartOnMounts, 4},
                              {Verb::kStartWithoutClogfs, 3},
                              {Verb::kStartPastMounts, 1}});
    under_clogfs_ = verb == Verb::kRun || verb == Verb::kStartOnMounts;
    Add(verb);
    // A second promotion could meet the first one's timeline, which a restore had left behind.
    if (!plan_.minimal_wal && !promoted_ && dice_.Percent(12)) {
      plan_.actions.back().opening = Opening::kStandby;
      promoted_ = true;
    } else if (dice_.Percent(8)) {
      plan_.actions.back().opening = Opening::kAutovacuum;
    }
  }

  void WhileRunning(uint64_t count) {
    if (count > 0) Add(Verb::kWork);
    for (; count > 0; --count) {
      const Verb verb = Choose({{Verb::kEvict, 3},
                                {Verb::kSnapshot, snapshots_ < 3 ? 8 : 0},
                                {Verb::kCheckpoint, 3},
                                {Verb::kRead, 1},
                                {Verb::kFreeze, evicted_ && plan_.at_segment_end ? 6 : 1},
                                {Verb::kHarm, 1},
                                {Verb::kBringRightFile, harmed_ ? 8 : 0},
                                {Verb::kUnmount, under_clogfs_ ? 1 : 0},
                                {Verb::kKillWorker, under_clogfs_ ? 1 : 0},
                                {Verb::kKillKeeper, under_clogfs_ ? 1 : 0},
                                {Verb::kKillDaemonAndUnmount, under_clogfs_ ? 1 : 0},
                                {Verb::kUpgrade, under_clogfs_ ? 1 : 0},
                                {Verb::kAttach, under_clogfs_ ? 0 : 8},
                                {Verb::kSidecarMount, under_clogfs_ ? 1 : 10},
                                {Verb::kSidecarCheckAndRepair, 1}});
      Add(verb);
      if (verb == Verb::kUnmount || verb == Verb::kKillDaemonAndUnmount) under_clogfs_ = false;
      if (verb == Verb::kAttach) under_clogfs_ = true;
      const bool wants_writes = verb == Verb::kSnapshot || verb == Verb::kSidecarMount;
      if (dice_.Percent(wants_writes ? 90 : 60)) Add(Verb::kWork);
      if (verb != Verb::kEvict && dice_.Percent(wants_writes ? 70 : 20)) Add(Verb::kEvict);
    }
  }

  void WhileStopped() {
    for (uint64_t count = dice_.Between(1, 3); count > 0; --count) {
      const bool can_restore = snapshots_ > 0 && !restored_;
      Add(Choose({{Verb::kSnapshot, snapshots_ < 3 ? 2 : 0},
                  {Verb::kRestore, can_restore ? 24 : 0},
                  {Verb::kRestorePart, can_restore ? 12 : 0},
                  {Verb::kFinishRestore, unfinished_ ? 20 : 0},
                  {Verb::kHarm, harmed_ ? 1 : 6},
                  {Verb::kBringRightFile, harmed_ ? 8 : 0},
                  {Verb::kStalePidFile, 1},
                  {Verb::kMount, unfinished_ ? 20 : 2},
                  {Verb::kUnmount, 1},
                  {Verb::kMountAndUnmount, harmed_ ? 6 : 1},
                  {Verb::kKillDaemon, 1},
                  {Verb::kKillKeeper, 1},
                  {Verb::kUpgrade, 1},
                  {Verb::kCheckAndRepair, 1},
                  {Verb::kSidecarMount, 1},
                  {Verb::kSidecarCheckAndRepair, 1}}));
      // One mishap leads to the next.
      const Verb last = plan_.actions.back().verb;
      if (last == Verb::kHarm || last == Verb::kRestorePart) count += dice_.Between(0, 2);
    }
    restored_ = false;
  }

  void Add(Verb verb) {
    Action action{.verb = verb,
                  .seed = dice_.Any(),
                  .beneath = dice_.Percent(60),
                  .with_state = dice_.Percent(verb == Verb::kSnapshot ? 50 : 30),
                  .linger = dice_.Percent(70),
                  .archiver = static_cast<Archiver>(dice_.Between(0, 2)),
                  .copier = static_cast<Copier>(dice_.Between(0, 3)),
                  .harm = static_cast<Harm>(dice_.Between(0, snapshots_ > 0 ? 4 : 3))};
    if (snapshots_ > 0) {
      action.snapshot = dice_.Percent(60) ? snapshots_ - 1 : dice_.Between(0, snapshots_ - 1);
    }
    switch (verb) {
      case Verb::kEvict:
        action.far = evicted_ && far_evictions_ > 0 && dice_.Percent(50);
        far_evictions_ -= action.far ? 1 : 0;
        evicted_ = true;
        break;
      case Verb::kSnapshot:
        action.snapshot = snapshots_++;
        break;
      case Verb::kRestore:
        unfinished_.reset();
        restored_ = true;
        break;
      case Verb::kRestorePart:
        // One that is interrupted has seldom reached pg_control.
        action.parts = dice_.Between(1, dice_.Percent(70) ? kGlobalPart - 1 : kAllParts - 1);
        unfinished_ = action;
        untouched_since_part_ = restored_ = true;
        break;
      case Verb::kFinishRestore:
        action = *std::exchange(unfinished_, std::nullopt);
        action.verb = verb;
        // Whoever has used the files meanwhile must begin again.
        action.parts = untouched_since_part_ ? kAllParts & ~action.parts : kAllParts;
        break;
      case Verb::kHarm:
      case Verb::kBringRightFile:
        harmed_ = verb == Verb::kHarm;
        break;
      default:
        break;
    }
    constexpr std::array kLeaveFilesAlone = {
        Verb::kRestorePart,  Verb::kMount,      Verb::kUnmount,    Verb::kMountAndUnmount,
        Verb::kSidecarMount, Verb::kKillDaemon, Verb::kKillKeeper, Verb::kUpgrade};
    if (std::ranges::count(kLeaveFilesAlone, verb) == 0) untouched_since_part_ = false;
    plan_.actions.push_back(action);
  }

  Dice dice_;
  Plan plan_;
  std::map<Verb, uint64_t> tastes_;
  size_t snapshots_ = 0;
  int far_evictions_ = 0;
  bool evicted_ = false;
  bool under_clogfs_ = false;
  bool promoted_ = false;
  bool harmed_ = false;
  bool restored_ = false;  // Since the last stop.
  std::optional<Action> unfinished_;
  bool untouched_since_part_ = false;
};

std::string PartNames(unsigned parts) {
  constexpr std::array kNames = {"pg_xact", "other SLRUs", "tables", "WAL", "global"};
  std::vector<std::string> names;
  for (size_t bit = 0; bit < kNames.size(); ++bit) {
    if ((parts >> bit & 1) != 0) names.emplace_back(kNames.at(bit));
  }
  return parts == kAllParts ? "all" : fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

std::string Action::Name() const {
  constexpr std::array kArchivers = {"cp", "tar", "rsync"};
  constexpr std::array kCopiers = {"cp", "rm and cp", "rsync", "rsync --inplace"};
  constexpr std::array kHarms = {"fill a file with zeros", "fill a file with 0x55", "delete a file",
                                 "cut a file", "bring an old file"};
  const std::string by = std::string(" by ") + kCopiers.at(static_cast<size_t>(copier));
  switch (verb) {
    case Verb::kRun:
      return "start with run";
    case Verb::kStartOnMounts:
      return "start under standing mounts";
    case Verb::kStartWithoutClogfs:
      return "start without clogfs";
    case Verb::kStartPastMounts:
      return "start in a namespace without the mounts";
    case Verb::kWork:
      return "work";
    case Verb::kEvict:
      return "evict pg_xact's pages";
    case Verb::kCheckpoint:
      return "checkpoint";
    case Verb::kRead:
      return "read and compare the rows";
    case Verb::kFreeze:
      return "freeze";
    case Verb::kStop:
      return "stop cleanly";
    case Verb::kStopImmediately:
      return "stop immediately";
    case Verb::kKillServer:
      return "kill the server";
    case Verb::kKillDaemonAndServer:
      return "kill the daemon and the server";
    case Verb::kSnapshot:
      return fmt::format("back up by {} --one-file-system",
                         kArchivers.at(static_cast<size_t>(archiver)));
    case Verb::kRestore:
      return "restore" + by;
    case Verb::kRestorePart:
      return "restore in part" + by;
    case Verb::kFinishRestore:
      return "finish the restore";
    case Verb::kHarm:
      return kHarms.at(static_cast<size_t>(harm));
    case Verb::kBringRightFile:
      return "bring the right file";
    case Verb::kStalePidFile:
      return "leave a postmaster.pid with a stranger's PID";
    case Verb::kMount:
      return "mount";
    case Verb::kUnmount:
      return "unmount";
    case Verb::kMountAndUnmount:
      return "mount and unmount";
    case Verb::kKillDaemon:
      return "kill the daemon";
    case Verb::kKillWorker:
      return "kill the worker";
    case Verb::kKillKeeper:
      return "kill the keeper";
    case Verb::kKillDaemonAndUnmount:
      return "kill the daemon under the server, and unmount";
    case Verb::kAttach:
      return "attach";
    case Verb::kUpgrade:
      return "upgrade";
    case Verb::kCheckAndRepair:
      return "check and repair";
    case Verb::kSidecarMount:
      return "mount from a sidecar";
    case Verb::kSidecarCheckAndRepair:
      return "check and repair from a sidecar";
  }
  return {};
}

std::string Action::Description() const {
  constexpr std::array kOpenings = {"", ", with a forced autovacuum", ", as a standby"};
  const char* route = beneath ? "beneath any mounts" : "through any mounts";
  const char* state = with_state ? "with the state" : "without the state";
  switch (verb) {
    case Verb::kSnapshot:
      return fmt::format("{} (number {}, {}, {})", Name(), snapshot, state, route);
    case Verb::kRestore:
    case Verb::kRestorePart:
    case Verb::kFinishRestore:
      return fmt::format("{} ({} of snapshot {}, {}, {})", Name(), PartNames(parts), snapshot,
                         state, route);
    case Verb::kHarm:
    case Verb::kBringRightFile:
      return fmt::format("{} ({})", Name(), route);
    default:
      return Name() + kOpenings.at(static_cast<size_t>(opening));
  }
}

std::string Plan::Setup() const {
  return fmt::format("near the end of a {}{}{}", at_segment_end ? "segment" : "page",
                     minimal_wal ? ", wal_level minimal" : "",
                     commit_times ? ", commit times" : "");
}

Plan PlanFor(uint64_t seed) { return Planner(seed).Make(); }

}  // namespace clogfs::lab::mishaps
