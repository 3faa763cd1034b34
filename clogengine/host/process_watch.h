#pragma once

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <chrono>

#include "iosched/descriptor.h"

namespace clogfs {

// Follows one process, and never mistakes a later one with the same PID for it.
class ProcessWatch {
 public:
  // Of no process.
  ProcessWatch() = default;
  explicit ProcessWatch(pid_t pid) : fd_(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))) {
    // EINVAL and ENOENT: the number belongs to a thread, so the process that had it is gone.
    if (!fd_ && errno != ESRCH && errno != EINVAL && errno != ENOENT) {
      ThrowErrno(errno, "watch a process");
    }
  }

  bool Alive() const { return !WaitForExit({}); }

  // Whether both are alive, for the price of one.
  bool AliveWith(const ProcessWatch& other) const {
    std::array<pollfd, 2> exited = {{{fd_.get(), POLLIN, 0}, {other.fd_.get(), POLLIN, 0}}};
    return fd_ && other.fd_ && poll(exited.data(), exited.size(), 0) == 0;
  }

  bool WaitForExit(std::chrono::milliseconds timeout) const {
    pollfd exited{fd_.get(), POLLIN, 0};
    return !fd_ || poll(&exited, 1, static_cast<int>(timeout.count())) > 0;
  }

  void Signal(int signal) const { syscall(SYS_pidfd_send_signal, fd_.get(), signal, nullptr, 0); }

  // Readable once the process has exited.
  const Descriptor& descriptor() const { return fd_; }
  Descriptor& descriptor() { return fd_; }

 private:
  Descriptor fd_;
};

}  // namespace clogfs
