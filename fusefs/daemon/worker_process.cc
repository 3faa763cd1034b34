#include "fusefs/daemon/worker_process.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

namespace clogfs {

WorkerProcess WorkerProcess::Start(const KeeperState& kept,
                                   const std::function<void(Channel)>& body) {
  auto [to_worker, to_keeper] = Channel::Pair();
  const pid_t pid = Checked(fork(), "start the worker");
  if (pid != 0) return {kept, pid, std::move(to_worker)};
  to_worker.Close();
  body(std::move(to_keeper));
  _exit(1);
}

WorkerProcess::WorkerProcess(const KeeperState& kept, pid_t pid, Channel channel)
    : pid_(pid),
      channel_(std::move(channel)),
      heartbeat_(kept.shared->heartbeat, kept.options.hang_timeout) {}

void WorkerProcess::Look() {
  if (heartbeat_.Stopped()) hung_ = kill(pid_, SIGKILL) == 0;
}

std::optional<WorkerMessage> WorkerProcess::Hear(std::chrono::milliseconds timeout,
                                                 Channel::Enclosures* enclosed) try {
  const std::optional<Json> message = channel_.Receive(timeout, enclosed);
  if (!message) return std::nullopt;
  served_ = true;
  return FromJson<WorkerMessage>(*message);
} catch (const std::exception& error) {
  refusal_ = Problem::From(error);
  return std::nullopt;
}

void WorkerProcess::Reap() { waitpid(pid_, &wait_status_, 0); }

void WorkerProcess::KillAndReap() {
  kill(pid_, SIGKILL);
  Reap();
}

std::string WorkerProcess::Fate() const {
  if (hung_) return "hung";
  if (refusal_) return fmt::format("failed ({})", refusal_->what());
  if (WIFEXITED(wait_status_)) return fmt::format("exited with {}", WEXITSTATUS(wait_status_));
  const int signal = WTERMSIG(wait_status_);
  const char* name = sigabbrev_np(signal);  // A real-time signal has none.
  return name != nullptr ? fmt::format("died of SIG{}", name)
                         : fmt::format("died of signal {}", signal);
}

bool WorkerProcess::FailedSoon() const {
  constexpr std::chrono::seconds kShortLife(60);
  // Making way, and being killed or frozen from outside, are not the worker's own doing.
  const bool was_killed = WIFSIGNALED(wait_status_) && WTERMSIG(wait_status_) == SIGKILL;
  const bool is_blameless = EndedWell() || (was_killed && (served_ || !hung_));
  return !is_blameless && (!served_ || std::chrono::steady_clock::now() < start_ + kShortLife);
}

}  // namespace clogfs
