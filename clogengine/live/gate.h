// The gate: global/pg_control, through which clogfs sees each checkpoint before it is recorded.
//
// Invariants:
// - An image that names a new checkpoint or state reaches the native file only after a barrier.
// - An image is logged before it is written. Until it is synced, the one before it counts too.
// - Only the gated server's writes carry lineage on. Anyone else's void the state.

#pragma once

#include <functional>
#include <mutex>

#include "clogengine/base/counters.h"
#include "clogengine/live/lineage.h"
#include "clogengine/live/sentry.h"

namespace clogfs {

class Gate {
 public:
  struct Parts {
    NativeControl& control;
    NativeDirectories& natives;
    ServerTracker& servers;
    Protection& protection;
    Sentry& sentry;
    Lineage& lineage;
    GroupCommit& group;
    KernelCache& kernel_cache;
    Doorbell& maintenance;
    Counters& counters;
    std::function<void()> await_rest;  // Returns once the background work has stopped.
    // Readies the files for a new server, and admits it. Throws a Problem to refuse a starting one.
    std::function<void(bool starting)> admit;
  };

  Gate(Parts parts, PostgresVersion version);

  FileStatus Stat();
  Bytes Read(pid_t caller, uint64_t offset, size_t size);
  void Write(pid_t caller, uint64_t offset, ByteView data);
  void Truncate(uint64_t size);
  void SetAttributes(const Attributes& attributes);
  void Fsync();

  // Starts the copy's lineage from pg_control as it is now, and turns protection on.
  void Protect(std::shared_ptr<SecondCopy> copy);

 private:
  bool LineageIsLost();
  void DropCaches();
  void Admit(pid_t server, bool starting);

  const Parts parts_;
  const PostgresVersion version_;
  // Orders writers. Reads and lineage checks do not wait for it.
  std::mutex writer_mutex_;
  std::optional<Bytes> unsynced_image_;
  bool must_rewrite_ = false;
};

}  // namespace clogfs
