#include "fusefs/daemon/keeper.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "fusefs/daemon/background.h"
#include "fusefs/daemon/first_mounts.h"
#include "fusefs/daemon/placement.h"
#include "fusefs/daemon/program_swap.h"
#include "fusefs/daemon/signals.h"
#include "fusefs/daemon/spare.h"
#include "fusefs/daemon/worker.h"
#include "fusefs/daemon/worker_process.h"
#include "fusefs/mounts/host_volumes.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/report/daemon_log.h"

namespace clogfs {
namespace {

// What the state holds may be what crashes the workers, so later ones do without it.
constexpr int kFailuresWithTheState = 3;
// A request that crashes one worker is repeated, and would crash them all.
constexpr int kMostFailures = 10;
// Times the failures so far. For a worker that says what it lacks, which may pass.
constexpr std::chrono::milliseconds kPauseAfterARefusal(500);
constexpr std::chrono::seconds kLongestUpgrade(20);

class Keeper {
 public:
  explicit Keeper(KeeperState& kept) : kept_(kept), data_(kept.options.data) {}
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper() { EndSpare(); }

  void MountAndRun(pid_t running_server, ReadyCallback ready) {
    ready_ = std::move(ready);
    try {
      if (running_server != 0) {
        PrepareToAttach(kept_, running_server);
        is_attaching_ = true;
      } else {
        MountWithNoServer(kept_);
      }
      Checked(chdir("/"), "change to", "/");
      if (!kept_.options.foreground) SilenceStandardStreams();
      Run();
    } catch (const std::exception&) {
      kept_.connections.clear();
      if (ready_) placement_.DetachEverywhere();
      throw;
    }
  }

  void RunAsNewProgram(Role role) {
    worker_.emplace(kept_, role.worker, Channel(std::move(role.channel)));
    spare_ = role.spare;
    EndSpare();
    Logged([this] { placement_.Resume(); });
    ++kept_.shared->upgrades;
    client_.emplace(std::move(role.client));
    TendSpare();
    if (client_) std::exchange(client_, {})->Send(ToJson(Upgraded{role.from_version}));
    Run();
  }

 private:
  void Run() {
    Logged([this] { FollowHostVolumes(); });
    try {
      while (Step()) continue;
    } catch (const std::exception& error) {
      if (!ready_) Log(Problem::From(error));
      if (!was_a_spare_) throw;
    }
    if (!was_a_spare_) return;
    // Whatever called the first keeper has long had its answer.
    EndSpare();
    _exit(0);
  }

  void FollowHostVolumes() {
    if (!kept_.host_namespace) return;
    volumes_.emplace(MountTable(kept_.mount_source, data_.owner, kept_.host_namespace),
                     MountTable(kept_.mount_source, data_.owner, {}));
    volumes_->Follow();
  }

  // Returns false after the unmount.
  bool Step() {
    if (!ready_) TendSpare();
    if (!worker_) {
      if (kept_.shared->ended) return false;
      StartWorker();
      if (!worker_) return true;
    }
    const auto [server, mounts] = placement_.fds();
    std::array<pollfd, 7> events = {{{signals_.fd(), POLLIN, 0},
                                     {worker_->channel().fd(), POLLIN, 0},
                                     {kept_.launched ? kept_.launched->fd() : -1, POLLIN, 0},
                                     {spare_watch_.descriptor().get(), POLLIN, 0},
                                     {server, POLLIN, 0},
                                     {volumes_ ? volumes_->fd() : -1, POLLPRI, 0},
                                     {mounts, POLLPRI, 0}}};
    poll(events.data(), events.size(),
         static_cast<int>(std::min(worker_->look_interval(), placement_.Patience()).count()));
    if (events[5].revents != 0) Logged([this] { volumes_->Follow(); });
    Logged([&] { placement_.Step(events.back().revents != 0); });
    if (events[0].revents != 0) signals_.Take();
    if (events[0].revents != 0 || CommandHasJustLeft()) TellWorkerToStop();
    if (events[1].revents != 0) {
      HearWorker();
    } else {
      worker_->Look();
    }
    return true;
  }

  void TellWorkerToStop() {
    kept_.shared->told_to_stop = true;
    kill(worker_->pid(), SIGTERM);
  }

  void StartWorker() try {
    worker_.emplace(WorkerProcess::Start(kept_, [this](Channel keeper) {
      placement_.Forget();
      RunWorker(kept_, keeper, {.reason = reason_for_next_, .mounts_are_pending = is_attaching_});
    }));
    if (kept_.shared->told_to_stop) kill(worker_->pid(), SIGTERM);
  } catch (const std::system_error&) {
    if (ready_) throw;
    Pause(kPauseAfterARefusal);  // Requests wait until a process can be had.
  }

  void Pause(std::chrono::milliseconds duration) const {
    poll(nullptr, 0, static_cast<int>(duration.count()));
  }

  // In the spare, this returns once that has become the keeper.
  void TendSpare() {
    while (!spare_watch_.Alive()) {
      EndSpare();
      const pid_t keeper = getpid();
      const ProcessWatch keeper_watch(keeper);
      if (const pid_t child = fork(); child != 0) {
        spare_ = std::max(child, 0);  // With no process to be had, the next step tries again.
        kept_.shared->spare_pid = spare_;
        if (spare_ != 0) spare_watch_ = ProcessWatch(spare_);
        return;
      }
      worker_.reset();
      client_.reset();
      placement_.Forget();
      is_attaching_ = false;
      ready_ = nullptr;
      was_a_spare_ = true;
      AwaitKeepersEnd(keeper, keeper_watch);
      if (kept_.shared->ended) _exit(0);
      ++kept_.shared->keeper_restarts;
      reason_for_next_ = "took over after the keeper had died";
      Logged([this] { FollowHostVolumes(); });
      Logged([this] { placement_.Resume(); });
    }
  }

  void EndSpare() {
    if (spare_ == 0) return;
    kill(spare_, SIGKILL);
    waitpid(std::exchange(spare_, 0), nullptr, 0);
    spare_watch_ = {};
  }

  bool CommandHasJustLeft() {
    if (!kept_.launched || ready_) return false;
    try {
      if (!kept_.launched->HasLeft(*kept_.servers, kept_.shared->handover.gated_server))
        return false;
    } catch (const std::system_error&) {
      // Unmounting is safe at any time.
    }
    kept_.launched.reset();
    return true;
  }

  void HearWorker() {
    Channel::Enclosures enclosed;
    const std::optional<WorkerMessage> message = worker_->Hear(Channel::kForever, &enclosed);
    if (!message) return BuryWorker();
    switch (message->kind) {
      case WorkerMessage::Kind::kServing:
        return ready_ ? Announce(message->said) : void();
      case WorkerMessage::Kind::kMayDetach:
        return AnswerWorker([this] { placement_.DetachEverywhere(); });
      case WorkerMessage::Kind::kPlace:
        return AnswerWorker([this] { PlaceForAStart(); });
      case WorkerMessage::Kind::kWithdraw:
        return AnswerWorker([this] { placement_.Withdraw(); });
      case WorkerMessage::Kind::kRenewFolders:
        return AnswerWorker([this] { RenewFolders(false); });
      case WorkerMessage::Kind::kUpgrade: {
        const Channel client(std::move(enclosed.file));
        return Answer(client, [&] { Upgrade(client); });
      }
    }
  }

  // The work may end the worker.
  void AnswerWorker(const std::function<void()>& work) {
    const Channel worker(worker_->channel().Duplicate());
    Answer(worker, [&] {
      work();
      worker.Send(Json::object());
    });
  }

  void RenewFolders(bool for_a_start) {
    if (!placement_.RenewFolders(for_a_start)) return;
    std::exchange(worker_, std::nullopt)->KillAndReap();
    reason_for_next_ = "took over, since an SLRU directory was replaced";
  }

  void PlaceForAStart() try {
    if (kept_.shared->told_to_stop) throw Problem("clogfs is being unmounted");
    placement_.WithdrawIfEnded();
    RenewFolders(true);
    placement_.Place();
  } catch (const std::exception&) {
    placement_.Withdraw();
    throw;
  }

  // Whatever fails here, the mounts go on being served.
  void Logged(const std::function<void()>& step) const {
    try {
      step();
    } catch (const std::exception& error) {
      Log(Problem::From(error));
    }
  }

  static void Answer(const Channel& asker, const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception& error) {
      asker.SendProblem(Problem::From(error));
    }
  }

  void Announce(const std::vector<std::string>& said) {
    TendSpare();
    if (was_a_spare_) return;
    if (std::exchange(is_attaching_, false)) {
      try {
        IntroduceRoots(kept_);
        placement_.Place();
      } catch (const std::runtime_error& error) {
        // The server may be using the others already. The worker takes them back with care.
        failure_to_attach_ = Problem::From(error);
        TellWorkerToStop();
      }
      worker_->channel().Send(Json::object());
    }
    if (!failure_to_attach_) std::exchange(ready_, nullptr)(said);
  }

  void BuryWorker() {
    worker_->Reap();
    const WorkerProcess last = std::move(*worker_);
    worker_.reset();
    if (failure_to_attach_) throw Problem(*failure_to_attach_);
    if (ready_ && last.refusal()) throw Problem(*last.refusal());
    if (kept_.shared->ended) {
      if (!last.EndedWell()) throw Stopped("the worker did not stop cleanly", "");
      return;
    }
    failures_ = ready_ || last.FailedSoon() ? failures_ + 1 : 0;
    if (ready_ && failures_ > kFailuresWithTheState) {
      throw Stopped("the daemon died while it was starting", "");
    }
    if (failures_ == kMostFailures) {
      kept_.shared->ended = true;
      throw Stopped("the worker " + last.Fate() + ", and is not replaced",
                    fmt::format("{} in a row failed soon after starting. ", failures_));
    }
    if (failures_ == kFailuresWithTheState) kept_.shared->handover.shuns_state = true;
    if (last.refusal()) Pause(failures_ * kPauseAfterARefusal);
    ++kept_.shared->worker_restarts;
    reason_for_next_ = "took over from a worker that " + last.Fate();
  }

  // Returns only by throwing.
  void Upgrade(const Channel& client) {
    const Descriptor program = ReceiveProgram(client);
    const bool shunned_state = kept_.shared->handover.shuns_state.exchange(false);
    WorkerProcess next = WorkerProcess::Start(kept_, [&](Channel keeper) {
      placement_.Forget();
      Answer(keeper, [&] { BecomeProgram(program, kept_, {.channel = keeper.Duplicate()}); });
    });
    if (!next.Hear(kLongestUpgrade)) {
      next.KillAndReap();
      kept_.shared->handover.shuns_state = shunned_state;
      const Problem why = next.refusal().value_or(Problem("it " + next.Fate()));
      throw Problem("the new program did not take over, and the old one goes on",
                    fmt::format("Its worker failed: {}. {}", why.what(), why.detail()),
                    why.hint().empty() ? "See that it can run where the daemon does." : why.hint());
    }
    worker_->KillAndReap();
    worker_.emplace(std::move(next));
    BecomeProgram(program, kept_,
                  {.is_keeper = true,
                   .channel = worker_->channel().Duplicate(),
                   .worker = worker_->pid(),
                   .spare = spare_,
                   .client = client.Duplicate()});
  }

  Problem Stopped(const std::string& what, const std::string& why) const {
    return Problem(
        what, fmt::format("{}The log is \"{}\".", why, DaemonLogPath(data_)),
        ready_ ? "" : "\"clogfs mount\" and \"clogfs unmount\" clear any mounts it left.");
  }

  void Log(const Problem& problem) const {
    const AsOwner as_owner(data_);
    const DaemonLog log(
        data_, false, false,
        kept_.global ? LinuxDirectoryFrom(kept_.global.Duplicate(), "global") : nullptr);
    spdlog::critical("{}. {} {}", problem.what(), problem.detail(), problem.hint());
  }

  KeeperState& kept_;
  const DataDirectory& data_;
  const DaemonSignals signals_;
  Placement placement_{kept_};
  std::optional<HostVolumes> volumes_;

  // Until the first worker serves.
  ReadyCallback ready_;
  bool is_attaching_ = false;
  std::optional<Problem> failure_to_attach_;
  std::optional<Channel> client_;  // Of the upgrade that has just made this the keeper.

  std::optional<WorkerProcess> worker_;
  int failures_ = 0;  // In a row.
  std::string reason_for_next_;

  pid_t spare_ = 0;
  ProcessWatch spare_watch_;
  bool was_a_spare_ = false;
};

}  // namespace

void RunKeeper(KeeperState kept, pid_t running_server, const ReadyCallback& ready) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on the size of files is then an error like any other.
  std::signal(SIGCHLD, SIG_DFL);
  umask(077);
  AskToBeSparedByTheOomKiller();
  kept.mount_source = MountSourceOf(kept.options.data);
  Keeper(kept).MountAndRun(running_server, ready);
}

void TakeOver(Descriptor state) {
  Role role;
  KeeperState kept;
  try {
    Inherit(state, role, kept);
    state.Close();
  } catch (const std::exception& error) {
    Channel(std::move(role.is_keeper ? role.client : role.channel))
        .SendProblem(Problem::From(error));
    throw;
  }
  if (role.is_keeper) return Keeper(kept).RunAsNewProgram(std::move(role));
  RunWorker(kept, Channel(std::move(role.channel)),
            {.reason = "took over from clogfs " + role.from_version, .is_an_upgrade = true});
}

}  // namespace clogfs
