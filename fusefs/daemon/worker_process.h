// One worker, as its keeper sees it.
#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "fusefs/daemon/keeper_state.h"
#include "fusefs/fs/heartbeat.h"
#include "fusefs/ipc/messages.h"

namespace clogfs {

class WorkerProcess {
 public:
  // Forks. `body` gets its end of the channel, and does not return.
  static WorkerProcess Start(const KeeperState& kept, const std::function<void(Channel)>& body);
  // For a child that is running already.
  WorkerProcess(const KeeperState& kept, pid_t pid, Channel channel);

  pid_t pid() const { return pid_; }
  const Channel& channel() const { return channel_; }

  // Kills it if it hangs. Call this at least every `look_interval`.
  void Look();
  std::chrono::milliseconds look_interval() const { return heartbeat_.interval(); }

  // Empty if it has gone, has refused to go on, or stays silent.
  std::optional<WorkerMessage> Hear(std::chrono::milliseconds timeout,
                                    Channel::Enclosures* enclosed = nullptr);
  // Returns once it has exited.
  void Reap();
  void KillAndReap();

  // The rest is for afterwards.
  const std::optional<Problem>& refusal() const { return refusal_; }
  bool EndedWell() const { return wait_status_ == 0; }
  // "hung", "died of SIGSEGV" and the like.
  std::string Fate() const;
  // Whether it is likely that the next one will end the same way.
  bool FailedSoon() const;

 private:
  pid_t pid_;
  Channel channel_;
  HeartbeatWatch heartbeat_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool hung_ = false;
  bool served_ = false;
  int wait_status_ = 0;
  std::optional<Problem> refusal_;
};

}  // namespace clogfs
