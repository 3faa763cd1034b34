#include "fusefs/watch/watcher.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <ctime>

#include "clogengine/base/problem.h"
#include "clogengine/host/process_watch.h"
#include "fusefs/daemon/background.h"
#include "fusefs/daemon/signals.h"
#include "fusefs/ipc/channel.h"
#include "fusefs/ipc/control_socket.h"
#include "fusefs/mounts/mount_table.h"
#include "fusefs/watch/start_trap.h"
#include "fusefs/watch/watch_lock.h"
#include "rig/process.h"

namespace clogfs {
namespace {

constexpr int kWatchTickMs = 1000;
constexpr std::chrono::seconds kPauseBetweenAttaches(2);
constexpr time_t kLongestSilenceSeconds = 10;

// A watcher that is stopped or stuck would hold every open in the data directory, so the kernel
// kills it.
class DeadMansSwitch {
 public:
  DeadMansSwitch() {
    sigevent kill{};
    kill.sigev_notify = SIGEV_SIGNAL;
    kill.sigev_signo = SIGKILL;
    Checked(timer_create(CLOCK_MONOTONIC, &kill, &timer_), "create a timer");
  }
  DeadMansSwitch(const DeadMansSwitch&) = delete;
  DeadMansSwitch& operator=(const DeadMansSwitch&) = delete;
  ~DeadMansSwitch() { timer_delete(timer_); }

  void Press() const {
    const itimerspec once{.it_value = {.tv_sec = kLongestSilenceSeconds}};
    timer_settime(timer_, 0, &once, nullptr);
  }

 private:
  timer_t timer_{};
};

class Watcher {
 public:
  Watcher(const std::string& data_path, const StepCommand& command)
      : global_(data_path + "/global"), command_(command), trap_(data_path), lock_(data_path) {}

  void Run(std::function<void()> ready) {
    for (bool is_ending = false; !is_ending || step_; is_ending |= AwaitEvents()) {
      switch_.Press();
      trap_.Collect();
      if (step_ && !step_->process.Running()) EndStep();
      Look();
      if (!step_ && !is_ending) BeginNextStep();
      if (ready && !step_) std::exchange(ready, nullptr)();
    }
  }

 private:
  struct Step {
    Step(WatchStep which, const rig::Launch& launch)
        : kind(which), process(launch, STDOUT_FILENO, STDERR_FILENO), end(process.pid()) {}

    const WatchStep kind;
    rig::Process process;
    const ProcessWatch end;
  };

  // True if told to end. A change of the mounts may have brought the data directory's volume.
  bool AwaitEvents() const {
    std::array<pollfd, 5> events = {{{signals_.fd(), POLLIN, 0},
                                     {trap_.opens_fd(), POLLIN, 0},
                                     {trap_.names_fd(), POLLIN, 0},
                                     {step_ ? step_->end.descriptor().get() : -1, POLLIN, 0},
                                     {mounts_.get(), POLLPRI, 0}}};
    poll(events.data(), events.size(), kWatchTickMs);
    return events[0].revents != 0 && signals_.Take() != kMakeWaySignal;
  }

  void Look() {
    may_have_missed_a_start_ |= trap_.Follow();
    const Descriptor global(open(global_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    const bool has_daemon = global && DaemonIsAnnounced(global);
    daemon_has_gone_ |= std::exchange(had_daemon_, has_daemon) && !has_daemon;
  }

  void BeginNextStep() {
    if (const std::optional<pid_t> server = trap_.Held()) {
      may_have_missed_a_start_ = false;
      Begin(WatchStep::kMountForStart, *server);
    } else if (may_have_missed_a_start_ && std::chrono::steady_clock::now() >= next_attach_) {
      may_have_missed_a_start_ = false;
      Begin(WatchStep::kAttach, 0);
    } else if (std::exchange(daemon_has_gone_, false)) {
      Begin(WatchStep::kClearDeadMounts, 0);
    }
  }

  void Begin(WatchStep kind, pid_t server) try {
    step_.emplace(kind, rig::Launch{.command = command_(kind, server), .has_own_session = true});
  } catch (const std::system_error&) {
    if (server != 0) trap_.Release(true);  // No process can be had.
  }

  void EndStep() {
    const int outcome = step_->process.Wait();
    if (step_->kind == WatchStep::kMountForStart) trap_.Release(outcome != kRefusesTheStart);
    if (step_->kind == WatchStep::kAttach && outcome == kAttachesLater) {
      may_have_missed_a_start_ = true;
      next_attach_ = std::chrono::steady_clock::now() + kPauseBetweenAttaches;
    }
    step_.reset();
  }

  const std::string global_;
  const StepCommand& command_;
  const DaemonSignals signals_;
  const DeadMansSwitch switch_;
  StartTrap trap_;
  const WatchLock lock_;
  const Descriptor mounts_{open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC)};

  std::optional<Step> step_;
  bool may_have_missed_a_start_ = false;
  std::chrono::steady_clock::time_point next_attach_;
  bool had_daemon_ = false;
  bool daemon_has_gone_ = false;
};

}  // namespace

void Watch(const std::string& data_path, const StepCommand& command,
           const std::function<void()>& ready) {
  std::signal(SIGCHLD, SIG_DFL);
  Checked(chdir("/"), "change to", "/");
  AskToBeSparedByTheOomKiller();
  Watcher(data_path, command).Run(ready);
}

void WatchInBackground(const std::string& data_path, const StepCommand& command) {
  FillClosedStandardStreams();
  std::pair<Channel, Channel> ends = Channel::Pair();
  Channel& to_starter = ends.second;
  if (Checked(fork(), "start the watcher") != 0) {
    to_starter.Close();
    if (!ends.first.Receive(Channel::kForever)) throw Problem("the watcher died as it started");
    return;
  }
  try {
    setsid();
    CloseDescriptorsExcept({to_starter.fd()});
    SilenceStandardStreams();
    Watch(data_path, command, [&] { to_starter.Send(Json::object()); });
    _exit(0);
  } catch (const std::exception& error) {
    to_starter.SendProblem(Problem::From(error));
    _exit(1);
  }
}

}  // namespace clogfs
