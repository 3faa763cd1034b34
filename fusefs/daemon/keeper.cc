#include "fusefs/daemon/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <utility>

#include "clogengine/host/linux_servers.h"
#include "fusefs/daemon/signals.h"
#include "fusefs/daemon/worker.h"
#include "fusefs/fs/heartbeat.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/mounts/mount_table.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/report/daemon_log.h"

namespace clogfs {
namespace {

// A request that crashes one worker is sent again, and would crash them all.
constexpr int kMostShortLives = 10;
constexpr std::chrono::seconds kShortLife(60);

void SilenceStandardStreams() {
  const Descriptor null(Checked(open("/dev/null", O_RDWR | O_CLOEXEC), "open", "/dev/null"));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), fd);
}

// The worker inherits this. Without CAP_SYS_RESOURCE the kernel says no, and nothing changes.
void AskToBeSparedByTheOomKiller() { std::ofstream("/proc/self/oom_score_adj") << "-1000"; }

struct WorkerLife {
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  bool served = false;
  bool hung = false;
  int wait_status = 0;
  std::optional<Problem> refusal;

  std::string Death() const {
    return hung ? "hung" : fmt::format("died of SIG{}", sigabbrev_np(WTERMSIG(wait_status)));
  }
  // Being killed from outside is not the worker's own doing.
  bool CountsAsShort() const {
    return !(served && WTERMSIG(wait_status) == SIGKILL) &&
           std::chrono::steady_clock::now() < start + kShortLife;
  }
};

class Keeper {
 public:
  Keeper(const DaemonOptions& options, LaunchedCommand* launched, NativeFiles files,
         ReadyCallback ready)
      : options_(options),
        data_(options.data),
        launched_(launched),
        ready_(std::move(ready)),
        table_(data_),
        kept_(std::move(files)) {}

  void Run(std::vector<MountSite> sites) {
    try {
      Mount(std::move(sites));
      KeepWorkers();
    } catch (const std::exception& error) {
      kept_.connections.clear();
      ready_ ? table_.DetachAll() : Log(Problem::From(error));
      throw;
    }
  }

 private:
  void Mount(std::vector<MountSite> sites) {
    for (MountSite& site : sites) {
      kept_.connections.emplace_back(site.slru, table_.Attach(site.place, site.path));
      site.place.Close();
    }
    kept_.servers = MakeLinuxServers(data_, options_.starters);
    // A server writes postmaster.pid before it opens anything that we mount over. So one that began
    // since the first look is either seen now, or comes through the mounts.
    if (const std::shared_ptr<Server> server = kept_.servers->Find()) {
      throw Problem(
          fmt::format("cannot mount on \"{}\"", data_.path),
          fmt::format("A server ({}) started there meanwhile, and may fail on the half-made "
                      "mounts. Nothing is lost.",
                      Whereabouts(*server)),
          "Stop it if it runs. Then mount and start it, or start it with \"clogfs run\".");
    }
    if (!options_.foreground) SilenceStandardStreams();
  }

  void KeepWorkers() {
    for (int short_lives = 0;; ++kept_.worker_restarts) {
      const WorkerLife life = RunOneWorker();
      if (life.wait_status == 0) return;
      if (life.refusal) throw Problem(*life.refusal);
      if (ready_) throw Stopped("the daemon died while it was starting", "");
      if (WIFEXITED(life.wait_status)) throw Stopped("the worker did not stop cleanly", "");

      kept_.last_death = life.Death();
      const std::string failure = "the worker " + life.Death() + ", and is not replaced";
      short_lives = life.CountsAsShort() ? short_lives + 1 : 0;
      if (short_lives == kMostShortLives) {
        throw Stopped(failure, fmt::format("{} in a row died soon after starting. ", short_lives));
      }
      for (const Connection& connection : kept_.connections) {
        if (connection.Resend()) continue;
        throw Stopped(failure, "The kernel cannot resend its requests, which takes Linux 6.9. ");
      }
    }
  }

  WorkerLife RunOneWorker() {
    auto [to_worker, to_keeper] = Channel::Pair();
    const pid_t worker = Checked(fork(), "start the worker");
    if (worker == 0) {
      to_worker.Close();
      RunWorker(options_, kept_, to_keeper);
    }
    to_keeper.Close();
    if (stopping_) kill(worker, SIGTERM);

    WorkerLife life;
    HeartbeatWatch heartbeat(kept_.shared->heartbeat, options_.hang_timeout);
    while (true) {
      const int launched = launched_ != nullptr ? launched_->fd() : -1;
      std::array<pollfd, 3> events = {
          {{signals_.fd(), POLLIN, 0}, {to_worker.fd(), POLLIN, 0}, {launched, POLLIN, 0}}};
      poll(events.data(), events.size(), static_cast<int>(heartbeat.interval().count()));
      if (events[0].revents != 0) signals_.Consume();
      if (events[0].revents != 0 || CommandHasJustLeft()) {
        stopping_ = true;
        kill(worker, SIGTERM);
      }
      if (events[1].revents != 0 && !Hear(to_worker, life)) break;
      if (heartbeat.Stopped()) life.hung = kill(worker, SIGKILL) == 0;
    }
    waitpid(worker, &life.wait_status, 0);
    return life;
  }

  bool CommandHasJustLeft() try {
    const bool a_server_has_run = kept_.shared->handover.gated_server != 0;
    if (launched_ == nullptr || !launched_->HasLeft(*kept_.servers, a_server_has_run)) return false;
    // A postmaster removes its PID file and closes its descriptors a moment before it is gone.
    // Unmounting in that moment would void the state.
    if (const pid_t server = kept_.shared->handover.gated_server; server > 0) {
      ProcessWatch(server).WaitForExit(std::chrono::seconds(2));
    }
    launched_ = nullptr;
    return true;
  } catch (const std::system_error&) {
    return std::exchange(launched_, nullptr) != nullptr;  // Unmounting is safe at any time.
  }

  // Returns false once the worker has gone.
  bool Hear(const Channel& worker, WorkerLife& life) {
    std::optional<Json> message;
    try {
      message = worker.Receive(Channel::kForever);
    } catch (const Problem& problem) {
      life.refusal = problem;
    }
    if (!message) return false;
    if (message->contains("messages")) {
      life.served = true;
      if (ready_) std::exchange(ready_, nullptr)(message->at("messages"));
      return true;
    }
    try {
      table_.DetachAll();
      worker.Send(Json::object());
    } catch (const std::exception& error) {
      worker.SendProblem(Problem::From(error));
    }
    return true;
  }

  Problem Stopped(const std::string& what, const std::string& why) const {
    return Problem(
        what, fmt::format("{}The log is \"{}\".", why, DaemonLogPath(data_)),
        ready_ ? "" : "\"clogfs mount\" and \"clogfs unmount\" clear any mounts it left.");
  }

  void Log(const Problem& problem) const {
    const AsOwner as_owner(data_);
    const DaemonLog log(data_, false);
    spdlog::critical("{}. {} {}", problem.what(), problem.detail(), problem.hint());
  }

  const DaemonOptions& options_;
  const DataDirectory& data_;
  LaunchedCommand* launched_;
  ReadyCallback ready_;  // Empty once it has been called.
  const StopSignals signals_;
  const MountTable table_;
  KeeperState kept_;
  bool stopping_ = false;
};

}  // namespace

void RunKeeper(const DaemonOptions& options, LaunchedCommand* launched,
               const ReadyCallback& ready) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  umask(077);
  AskToBeSparedByTheOomKiller();
  MountSites opened = OpenMountSites(options.data, true);
  Checked(chdir("/"), "change to", "/");
  Keeper(options, launched, std::move(opened.files), ready).Run(std::move(opened.sites));
}

}  // namespace clogfs
