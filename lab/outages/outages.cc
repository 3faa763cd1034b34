#include "lab/outages/outages.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <sstream>

#include "clogengine/base/problem.h"
#include "clogengine/rules/sync_policy.h"
#include "clogengine/state/state_folder.h"
#include "lab/bench/results.h"
#include "lab/crash/recovery_check.h"
#include "lab/crash/workload.h"
#include "lab/live_daemon.h"
#include "lab/outages/dirty_data.h"
#include "lab/outages/watchdog.h"

namespace clogfs::lab {
namespace {

constexpr uint64_t kMostKillsInASpell = 25;
constexpr uint64_t kMostRoundsInASpell = 5;
constexpr uint64_t kFreezePercent = 4;  // Each takes seconds to be noticed.
constexpr std::chrono::seconds kHungAfter(180);
constexpr size_t kDaemonLogTailBytes = 3000;

// The smallest cache and log, so that the catalog is flushed and the log reused all the time.
std::vector<std::string> OutageMountOptions(Mode mode) {
  return {
      "--mode", std::string(ModeName(mode)), "--cache-mib", "1", "--log-mib", "4", "--hang-seconds",
      "2"};
}

class Outages {
 public:
  Outages(const OutageOptions& options, const Path& scratch, std::ostream& out)
      : options_(options),
        out_(out),
        dice_(options.seed),
        server_(options.postgres, scratch / "outages"),
        daemon_(server_.data()),
        other_program_(scratch / "clogfs") {
    if (options.dirty_mib > 0) dirty_.emplace(scratch / "dirty", options.dirty_mib);
    PrepareCluster(server_);
  }

  void Run() {
    Watchdog watchdog(kHungAfter, [this] { KillProcessesOf(server_.data()); });
    watchdog_ = &watchdog;
    try {
      KillInMode(Mode::kCheckpoint, options_.kills - options_.kills / 2);
      KillInMode(Mode::kStrict, options_.kills / 2);
      DoRounds();
    } catch (const std::exception& error) {
      const std::string what = watchdog.HasBitten()
                                   ? fmt::format("it hung for {} seconds", kHungAfter.count())
                                   : error.what();
      // Calls that wait for the daemon hold up the clients, and must end first.
      KillProcessesOf(server_.data());
      load_.reset();
      throw Problem(fmt::format("failed at {}, with seed {}: {}", step_, options_.seed, what),
                    fmt::format("{}\nThe daemon's log ends:\n{}\nThe server: {}",
                                Problem::From(error).detail(), DaemonLogTail(), server_.LogTail()),
                    "The same options and --seed make the same choices again, though the timing "
                    "will differ.");
    }
  }

  void PrintFigures() const {
    out_ << "\n";
    for (const auto& [label, count] : tally_) out_ << fmt::format("{:>9}  {}\n", count, label);
    if (pauses_ms_.empty()) return;
    out_ << "\nFrom a worker's death until a call on the mount is answered:\n";
    for (const auto& [protection, pauses] : pauses_ms_) {
      out_ << fmt::format("  protection {:<3}  median {:.1f} ms, worst {:.1f} ms, of {} deaths\n",
                          protection, Median(pauses), Quantile(pauses, 1), pauses.size());
    }
    if (!dirty_) return;
    out_ << fmt::format("  The machine had {:.0f} MiB dirty at the median, and at least {:.0f}.\n",
                        Median(dirty_mib_), Quantile(dirty_mib_, 0));
  }

 private:
  using Json = LiveDaemon::Json;

  // One daemon and one server see all the kills, half of them with protection off.
  void KillInMode(Mode mode, uint64_t kills) {
    if (kills == 0) return;
    Step(fmt::format("the start in {} mode", ModeName(mode)));
    mount_.emplace(server_.data(), OutageMountOptions(mode));
    StartServer();
    const uint64_t spell = std::min(kMostKillsInASpell, kills - kills / 2);
    for (bool protect = true; kills > 0; protect = !protect) {
      BeginSpell();
      if (!protect) GiveStateTo({});
      Dawdle();
      Json status = daemon_.AwaitProtection(protect);
      for (uint64_t left = std::min(spell, kills); left > 0; --left, --kills) {
        status = KillOne(status, protect);
      }
      if (!protect) GiveStateTo(ClusterUser());
      daemon_.AwaitProtection(true);
      EndSpell();
      out_ << fmt::format("  {} of {} kills, the last in {} mode with protection {}", kills_,
                          options_.kills, ModeName(mode), protect ? "on" : "off")
           << std::endl;
    }
    Step(fmt::format("the stop in {} mode", ModeName(mode)));
    server_.Stop();
    daemon_.Unmount();
    mount_.reset();
    RequireRightRowsAfterRestart();
  }

  // Takes the status after the last takeover, and returns that after this one.
  Json KillOne(const Json& before, bool protect) {
    const Victim victim = dice_.Percent(50) ? Victim::kWorker : Victim::kKeeper;
    const bool freeze = dice_.Percent(kFreezePercent);
    const char* protection = protect ? "on" : "off";
    const std::string event =
        fmt::format("{} {} with protection {}", victim == Victim::kWorker ? "workers" : "keepers",
                    freeze ? "frozen" : "killed", protection);
    Step(fmt::format("kill {} ({})", ++kills_, event));
    const bool timed = victim == Victim::kWorker && !freeze;
    if (timed && dirty_) dirty_mib_.push_back(dirty_->Renew());

    const auto struck = std::chrono::steady_clock::now();
    LiveDaemon::Strike(before, victim, freeze ? SIGSTOP : SIGKILL);
    if (timed) {
      CallTheMount();
      const std::chrono::duration<double, std::milli> pause =
          std::chrono::steady_clock::now() - struck;
      pauses_ms_[protection].push_back(pause.count());
    }
    // Asking for the status just once, and last, keeps a run under emulation short.
    LiveDaemon::AwaitEnd(before, victim);
    CallTheMount();
    Dawdle();
    Json after = daemon_.AwaitReplacement(before, victim);
    CountTraffic(after);
    if (after.at("protected") != protect) {
      throw Problem(fmt::format("protection is no longer {}", protection), after.dump());
    }
    RequireNoDamage(after);
    ++tally_[event];
    return after;
  }

  // The kernel has never heard of the name, so it must ask the worker.
  void CallTheMount() {
    const Path name = Path(fmt::format("/proc/{}/cwd", server_.Pid())) /
                      SlruPath(Slru::kXact, options_.postgres.version) /
                      fmt::format("absent-{}", dice_.Any());
    if (access(name.c_str(), F_OK) == 0) throw Problem("the mount has made up a file");
    if (errno != ENOENT) ThrowErrno(errno, "look for", name.native());
  }

  // Only its owner may enter the state folder, so as root's it is of no use to the worker.
  void GiveStateTo(User user) const {
    const Launch chown{{"chown", "-R", fmt::format("{}:{}", user.uid, user.gid), StateFolder()}};
    // It fails if the daemon removes a file meanwhile.
    if (!Eventually([&] { return lab::Run(chown).exit_code == 0; })) RunOrThrow(chown);
  }

  void DoRounds() {
    if (options_.rounds == 0) return;
    Step("the start without clogfs");
    copy_file(ClogfsBinary(), other_program_);
    StartServer();
    for (uint64_t round = 1; round <= options_.rounds;) {
      BeginSpell();
      const uint64_t last = std::min(options_.rounds, round + kMostRoundsInASpell - 1);
      for (; round <= last; ++round) DoRound(round);
      EndSpell();
      out_ << fmt::format("  {} of {} rounds", last, options_.rounds) << std::endl;
    }
    server_.Stop();
    RequireRightRowsAfterRestart();
  }

  void DoRound(uint64_t round) {
    const Mode mode = dice_.Percent(50) ? Mode::kCheckpoint : Mode::kStrict;
    const auto next = [&](const char* command) {
      Step(fmt::format("the {} of round {}, in {} mode", command, round, ModeName(mode)));
      Dawdle();
    };
    next("attach");
    daemon_.Attach(OutageMountOptions(mode));
    next("upgrade");
    LiveDaemon(server_.data(), other_program_).Upgrade();
    next("unmount");
    const Json status = daemon_.AwaitProtection(true);
    RequireNoDamage(status);
    CountTraffic(status);
    daemon_.Unmount();
    ++tally_["rounds of attach, upgrade and unmount"];
  }

  void StartServer() {
    server_.Start();
    log_checked_ = server_.LogSinceLaunch().size();  // It has turned away those who came early.
  }

  // Freezing truncates the SLRUs, so that the last spell of a long run is like the first.
  void BeginSpell() {
    Connection session = server_.Connect();
    session.Query("truncate entries, relocked");
    session.Query("vacuum freeze");
    ledger_.emplace();
    load_.emplace(Workload::Options{server_, nullptr, *ledger_, dice_.Any(), [] { return false; }});
  }

  void EndSpell() {
    Step("the check after " + step_);
    const std::vector<std::string> errors = load_->Finish();
    load_.reset();
    if (!errors.empty()) throw Problem("a client met an error", errors[0]);
    const Entries entries = ledger_->Snapshot();
    const std::vector<std::string> wrong = Discrepancies(entries, Observe(server_, entries));
    if (!wrong.empty()) {
      throw Problem(fmt::format("{} transaction(s) are wrong", wrong.size()), wrong[0]);
    }
    const std::string log = server_.LogSinceLaunch();
    const auto complaints = ComplaintsIn(log.substr(std::exchange(log_checked_, log.size())));
    if (!complaints.empty()) throw Problem("the server logged an error", complaints[0]);
    tally_["commits acknowledged to the clients"] += ledger_->AcknowledgedCommits();
    tally_["transactions compared"] += entries.size();
  }

  void RequireRightRowsAfterRestart() {
    Tally of_recoveries;
    CheckRecovery(server_, nullptr, *ledger_, of_recoveries, "on the native files");
    server_.Stop();
  }

  static void RequireNoDamage(const Json& status) {
    if (status.at("pages_lost") > 0 || status.at("pages_damaged") > 0) {
      throw Problem("clogfs reports damage that nobody did", status.dump());
    }
  }

  // Each worker counts from 0.
  void CountTraffic(const Json& status) {
    tally_["SLRU pages that new workers wrote"] += status.at("page_writes").get<uint64_t>();
    tally_["writes of pg_control that they let pass"] +=
        status.at("control_writes").get<uint64_t>();
  }

  void Step(std::string step) {
    step_ = std::move(step);
    watchdog_->Feed();
  }

  void Dawdle() {
    std::this_thread::sleep_for(std::chrono::microseconds(dice_.Between(0, 200'000)));
  }

  Path StateFolder() const { return server_.data() / "global" / kStateFolder; }

  std::string DaemonLogTail() const {
    const Path file = server_.data() / "global" / PathOf(StatePart::kDaemonLog);
    const std::string log = exists(file) ? ReadFile(file) : "";
    return log.substr(log.size() - std::min(log.size(), kDaemonLogTailBytes));
  }

  const OutageOptions& options_;
  std::ostream& out_;
  Dice dice_;
  Cluster server_;
  const LiveDaemon daemon_;
  const Path other_program_;  // What the daemon is upgraded to.
  std::optional<Mount> mount_;
  std::optional<DirtyData> dirty_;
  std::optional<Ledger> ledger_;  // Of the last spell.
  std::optional<Workload> load_;
  Watchdog* watchdog_ = nullptr;
  std::string step_;
  size_t log_checked_ = 0;
  uint64_t kills_ = 0;
  Tally tally_;
  std::map<std::string, Samples> pauses_ms_;  // By whether protection was "on" or "off".
  Samples dirty_mib_;
};

}  // namespace

std::vector<std::string> ComplaintsIn(const std::string& log) {
  // A checkpointer that retries an fsync, or cannot remove a segment, says so only at level LOG.
  constexpr std::array kSigns = {
      "ERROR:",          "FATAL:",           "PANIC:",           "terminated by signal",
      "could not fsync", "could not remove", "reading as zeroes"};
  std::vector<std::string> complaints;
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    const auto shows = [&](const char* sign) { return line.find(sign) != line.npos; };
    if (std::any_of(kSigns.begin(), kSigns.end(), shows)) complaints.push_back(line);
  }
  return complaints;
}

void RunOutages(const OutageOptions& options, const Path& scratch, std::ostream& out) {
  out << fmt::format("PostgreSQL {} from {}, seed {}, on Linux {}", options.postgres.version.Name(),
                     options.postgres.bindir.native(), options.seed,
                     ReadFile("/proc/sys/kernel/osrelease"))
      << std::flush;
  Outages outages(options, scratch, out);
  outages.Run();
  outages.PrintFigures();
  out << fmt::format("\n{} kills and {} rounds, with no client error and no wrong row.\n",
                     options.kills, options.rounds);
}

}  // namespace clogfs::lab
