// The clock, the server's processes and the kernel's cache, all under a test's control.

#pragma once

#include <functional>
#include <string>

#include "clogengine/host/surroundings.h"
#include "tests/sim/scheduler.h"

namespace clogfs::sim {

// Time passes only in a wait and in Advance.
class SimClock final : public Clock {
 public:
  // A simulated file's ctime is the serial number of its last change.
  explicit SimClock(std::function<uint64_t()> disk_serial) : disk_serial_(std::move(disk_serial)) {}

  Instant Now() override { return Instant(elapsed_); }
  Date Today() override { return Date(kStartDate + elapsed_); }
  Date FileTime() override { return Date(std::chrono::nanoseconds(disk_serial_())); }

  void Advance(std::chrono::microseconds duration) { elapsed_ += duration; }
  std::chrono::microseconds elapsed() const { return elapsed_; }
  // Stands in for the other threads in a test that has only one.
  void WhileAsleep(std::function<void()> action) { while_asleep_ = std::move(action); }

 private:
  // Every wake-up is a spurious one.
  void Wait(const Doorbell& /*bell*/, uint64_t /*rings*/, Instant::duration timeout) override {
    Advance(std::max(std::chrono::milliseconds(1),
                     std::chrono::duration_cast<std::chrono::milliseconds>(timeout / 100)));
    Yield();
    if (while_asleep_) while_asleep_();
  }

  static constexpr std::chrono::seconds kStartDate{1'700'000'000};

  std::chrono::microseconds elapsed_ = std::chrono::hours(1);
  std::function<void()> while_asleep_;
  const std::function<uint64_t()> disk_serial_;
};

// A process that is part of no server.
inline constexpr pid_t kToolPid = 7;

// Each server is a postmaster and one backend, whose PID is the next.
class SimServers final : public Servers {
 public:
  std::shared_ptr<Server> Find() override { return running_; }
  std::string Describe(pid_t process) override { return "process " + std::to_string(process); }

  void Start() {
    Stop();
    postmaster_ += 2;
    running_ = std::make_shared<SimServer>(postmaster_);
  }
  void Stop() {
    if (running_) running_->Exit();
    running_ = nullptr;
  }

  bool Running() const { return running_ != nullptr; }
  // Of the server that started last.
  pid_t postmaster() const { return postmaster_; }
  pid_t backend() const { return postmaster_ + 1; }

 private:
  class SimServer final : public Server {
   public:
    explicit SimServer(pid_t pid) : pid_(pid) {}
    pid_t Pid() const override { return pid_; }
    bool Alive() override { return alive_; }
    bool Includes(pid_t process) override {
      return alive_ && (process == pid_ || process == pid_ + 1);
    }
    void Exit() { alive_ = false; }

   private:
    const pid_t pid_;
    bool alive_ = true;
  };

  pid_t postmaster_ = 100;
  std::shared_ptr<SimServer> running_;
};

// Holds no pages. It counts the drops that someone has waited for.
class SimKernelCache final : public KernelCache {
 public:
  void StartDropping() override { ++started_; }
  void WaitUntilDropped() override { finished_ = started_; }

  uint64_t drops_started() const { return started_; }
  uint64_t drops_finished() const { return finished_; }

 private:
  uint64_t started_ = 0;
  uint64_t finished_ = 0;
};

}  // namespace clogfs::sim
