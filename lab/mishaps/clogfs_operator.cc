#include "lab/mishaps/clogfs_operator.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>
#include <thread>

#include "clogengine/base/problem.h"
#include "clogengine/pg/data_directory.h"
#include "lab/mishaps/files.h"

namespace clogfs::lab::mishaps {
namespace {

// The daemon checks a changed segment within a quarter of a second.
constexpr std::chrono::milliseconds kTimeToNotice(350);

std::vector<std::string> Mounting(const std::string& command, bool allow_damage) {
  std::vector<std::string> words = {command, "--log-mib", "4"};
  if (allow_damage) words.emplace_back("--allow-damage");
  return words;
}

}  // namespace

Outcome ClogfsOperator::Clogfs(std::vector<std::string> arguments, bool from_sidecar) {
  const std::string shown = fmt::format("clogfs {}", fmt::join(arguments, " "));
  arguments.insert(arguments.begin(), program_);
  arguments.insert(arguments.end(), {"-D", cluster_.data()});
  Outcome outcome = Run({from_sidecar ? sidecar_.Inside(arguments) : arguments});
  note_(fmt::format("{}: exit {}\n{}{}", shown, outcome.exit_code, outcome.out, outcome.err));
  return outcome;
}

// The sandbox holds only what this sequence has started.
std::vector<pid_t> ClogfsOperator::DaemonProcesses() const {
  std::vector<pid_t> processes = AllProcesses();
  std::erase_if(processes, [&](pid_t process) {
    std::error_code gone;
    return !equivalent(Path(fmt::format("/proc/{}/exe", process)), program_, gone);
  });
  return processes;
}

bool ClogfsOperator::DaemonEnds() const {
  return Eventually([&] { return DaemonProcesses().empty(); }, std::chrono::seconds(20));
}

std::vector<std::string> ClogfsOperator::MountPoints(bool in_sidecar) const {
  if (!in_sidecar) return ClogfsMountsUnder(cluster_.data());
  return ClogfsMountsUnder(cluster_.data(),
                           RunOrThrow({sidecar_.Inside({"cat", "/proc/self/mounts"})}));
}

bool ClogfsOperator::DaemonAnswers() const {
  return daemon_ != Daemon::kInSidecar && !DaemonProcesses().empty() &&
         LiveDaemon::IsWhole(live_.Status());
}

std::string ClogfsOperator::DaemonLog() const {
  const Path log = cluster_.data() / "global/pgsql_tmp.clogfs/pgsql_tmp/daemon.log";
  return exists(log) ? ReadFile(log) : "";
}

void ClogfsOperator::AwaitDepartingDaemon() {
  if (daemon_ == Daemon::kNone || cluster_.Running()) return;
  const std::string gate = cluster_.data() / kControlFilePath;
  if (daemon_ != Daemon::kOfServer &&
      std::ranges::count(MountPoints(daemon_ == Daemon::kInSidecar), gate) > 0)
    return;
  if (!DaemonEnds()) throw Problem("the daemon outlives its server or its mounts");
  Unmount();
}

void ClogfsOperator::Linger() const {
  if (!DaemonProcesses().empty()) std::this_thread::sleep_for(kTimeToNotice);
}

Outcome ClogfsOperator::Mount(bool allow_damage) {
  if (daemon_ == Daemon::kStanding && !allow_damage && !DaemonProcesses().empty()) return {};
  // Dead mounts of our own namespace are for `mount` to clear.
  if (daemon_ == Daemon::kInSidecar || allow_damage) Unmount();
  Outcome outcome = Clogfs(Mounting("mount", allow_damage));
  if (outcome.exit_code == 0) daemon_ = Daemon::kStanding;
  return outcome;
}

Outcome ClogfsOperator::MountFromSidecar() {
  if (!DaemonProcesses().empty()) {
    // It cannot succeed, but may wait for that daemon to end, if it does not see the server.
    return Run({sidecar_.Inside({"timeout", "0.5", program_, "mount", "-D", cluster_.data()})});
  }
  Unmount();
  Outcome outcome = Clogfs(Mounting("mount", false), true);
  if (outcome.exit_code == 0) daemon_ = Daemon::kInSidecar;
  return outcome;
}

void ClogfsOperator::Unmount() {
  if (daemon_ == Daemon::kNone) return;
  const bool in_sidecar = daemon_ == Daemon::kInSidecar;
  const auto remains = [&] {
    return !DaemonProcesses().empty() || !MountPoints(in_sidecar).empty();
  };
  const bool agreed = !remains() || Clogfs({"unmount"}, in_sidecar).exit_code == 0;
  if (cluster_.Running() && !agreed) {
    if (Bypassed()) return;
    throw Problem("unmount fails under a running server");
  }
  if (!agreed || !DaemonEnds()) {
    // A restore may have taken the daemon's socket, or PG_VERSION.
    note_("The daemon is killed, and its mounts are removed by hand.");
    KillDaemon();
    for (const std::string& point : MountPoints(in_sidecar)) {
      const std::vector<std::string> command = {"umount", "--lazy", "--no-canonicalize", point};
      RunOrThrow({in_sidecar ? sidecar_.Inside(command) : command});
    }
  }
  daemon_ = Daemon::kNone;
}

void ClogfsOperator::KillDaemon() {
  for (auto processes = DaemonProcesses(); !processes.empty(); processes = DaemonProcesses()) {
    KillTogether(processes);
  }
}

bool ClogfsOperator::KillAndAwaitReplacement(Victim victim) {
  if (!DaemonAnswers()) return false;
  live_.KillAndAwaitReplacement(victim);
  return true;
}

bool ClogfsOperator::KillDaemonAndUnmount() {
  if (daemon_ == Daemon::kInSidecar || DaemonProcesses().empty()) return false;
  KillDaemon();
  // The dead mounts may be in the server's namespace alone, where its next statements will tell.
  if (Clogfs({"unmount"}).exit_code != 0 || !MountPoints(false).empty()) {
    throw Problem("unmount does not clear the dead mounts");
  }
  daemon_ = Daemon::kNone;
  return true;
}

bool ClogfsOperator::Upgrade() {
  if (!DaemonAnswers()) return false;
  live_.Upgrade();
  return true;
}

bool ClogfsOperator::Attach(const std::function<void()>& checkpoint,
                            const std::function<bool(const std::string&)>& names_real_damage) {
  // A server that goes past the mounts is in the namespace that must keep showing the native files.
  if (Bypassed() || !DaemonProcesses().empty()) return false;
  const Path log = cluster_.data().parent_path() / "attach.log";
  remove(log);
  daemon_ = Daemon::kOfServer;
  Process attach(live_.AttachCommand({"--log-mib", "4"}), log);
  Eventually([&] {
    checkpoint();
    return !attach.Running();
  });
  const std::string said = ReadFile(log);
  note_(said);
  const bool reports_damage = said.find("stays attached") != said.npos && names_real_damage(said);
  if (attach.Running() || (attach.Wait() != 0 && !reports_damage))
    throw Problem("attach fails or hangs");
  return true;
}

Outcome ClogfsOperator::Repair(bool accept, bool from_sidecar) {
  if (!cluster_.Running()) Unmount();
  if (accept) return Clogfs({"repair", "--accept", "--apply"}, from_sidecar);
  return Clogfs({"repair", "--apply"}, from_sidecar);
}

std::optional<std::string> ClogfsOperator::Start(Verb how, bool allow_damage) {
  bypassed_ = how == Verb::kStartPastMounts;
  std::vector<std::string> wrapper;
  if (how == Verb::kRun) {
    if (daemon_ == Daemon::kInSidecar || !DaemonProcesses().empty()) Unmount();
    wrapper = Mounting("run", allow_damage);
    wrapper.insert(wrapper.begin(), program_);
    wrapper.insert(wrapper.end(), {"-D", cluster_.data(), "--"});
    daemon_ = Daemon::kOfServer;
  } else if (how == Verb::kStartOnMounts) {
    if (const Outcome mounted = Mount(allow_damage); mounted.exit_code != 0) return mounted.err;
  } else if (how == Verb::kStartPastMounts) {
    wrapper = BeneathTheMounts();
    wrapper.insert(wrapper.end(), {fmt::format("--setuid={}", ClusterUser().uid),
                                   fmt::format("--setgid={}", ClusterUser().gid)});
  } else if (daemon_ != Daemon::kInSidecar) {
    Unmount();
  }

  const size_t logged_before = DaemonLog().size();
  cluster_.Launch(wrapper);
  const bool started = cluster_.AwaitConnections();
  std::string said;
  std::istringstream log(cluster_.LogSinceLaunch());
  for (std::string line; std::getline(log, line);) {
    if (!started || line.starts_with("clogfs:")) said += line + "\n";
  }
  if (!started && how == Verb::kStartOnMounts) {
    const std::string daemon_log = DaemonLog();
    said += daemon_log.substr(std::min(logged_before, daemon_log.size()));
  }
  note_(said);
  if (started) return std::nullopt;
  cluster_.Kill();
  if (how == Verb::kStartOnMounts) said += Clogfs({"status"}).out;
  AwaitDepartingDaemon();
  return said;
}

}  // namespace clogfs::lab::mishaps
