// Everything outside the engine, apart from the disk and the catalog's store. A simulation replaces
// all of it.

#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "clogengine/base/doorbell.h"

namespace clogfs {

class Clock {
 public:
  using Instant = std::chrono::steady_clock::time_point;
  using Date = std::chrono::system_clock::time_point;

  virtual ~Clock() = default;
  virtual Instant Now() = 0;
  virtual Date Today() = 0;
  // No file that changes from now on gets an earlier ctime than this. Some keep whole seconds only.
  virtual Date FileTime() { return Today() - std::chrono::seconds(2); }

  // Asks `done` again at each ring. False if the time ran out.
  bool WaitUntil(const Doorbell& bell, Instant::duration timeout,
                 const std::function<bool()>& done) {
    const Instant deadline = Now() + timeout;
    for (uint64_t rings = bell.Rings(); !done(); rings = bell.Rings()) {
      const Instant now = Now();
      if (now >= deadline) return false;
      Wait(bell, rings, deadline - now);
    }
    return true;
  }

 private:
  virtual void Wait(const Doorbell& bell, uint64_t rings_counted, Instant::duration timeout) {
    bell.Wait(rings_counted, timeout);
  }
};

class SystemClock final : public Clock {
 public:
  Instant Now() override { return std::chrono::steady_clock::now(); }
  Date Today() override { return std::chrono::system_clock::now(); }
};

// One run of a postmaster, with its direct children. A later process with the same PID is not it.
class Server {
 public:
  virtual ~Server() = default;
  // 0 if its processes cannot be seen from here. It then includes nobody, and uses no mounts.
  virtual pid_t Pid() const = 0;
  virtual bool Alive() = 0;
  // False once the postmaster has exited.
  virtual bool Includes(pid_t process) = 0;
  // Whether its paths to the SLRU directories lead into our mounts. A folder may have been moved, a
  // symlink changed, or a mount detached in its namespace only.
  virtual bool UsesMounts() { return true; }
};

class Servers {
 public:
  virtual ~Servers() = default;
  // The server that runs in the data directory now, or null.
  virtual std::shared_ptr<Server> Find() = 0;
  // Names any process, for the daemon's log.
  virtual std::string Describe(pid_t process) = 0;
  virtual bool IsPgRewind(pid_t /*process*/) { return false; }
  // Whether a server that started now would find our mounts at the SLRU directories' paths.
  virtual bool MountsInPlace() { return true; }
  // The server has written its last checkpoint, and from now on counts as gone.
  virtual void NoteFinished(pid_t /*postmaster*/) {}
};

// What the kernel remembers of the mounted directories.
class KernelCache {
 public:
  virtual ~KernelCache() = default;
  // Returns at once, so it is safe inside any request.
  virtual void StartDropping() = 0;
  // Deadlocks inside a directory's request. Only a read of the gate may call it.
  virtual void WaitUntilDropped() = 0;
};

}  // namespace clogfs
