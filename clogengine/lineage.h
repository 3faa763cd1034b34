// Whether anything has changed the cluster behind clogfs's back. The copy may be preferred to the
// native files only while nothing has.

#pragma once

#include <mutex>
#include <optional>

#include "clogengine/control_file.h"
#include "clogengine/protection.h"
#include "iosched/disk.h"

namespace clogfs {

// The native pg_control. One lock covers its reads, writes and comparisons, because ext4 can tear a
// read that races a write.
class NativeControl {
 public:
  explicit NativeControl(std::shared_ptr<File> file) : file_(std::move(file)) {}

  // Calls `action` with the file, under the lock.
  template <typename Action>
  auto With(Action action) {
    const std::lock_guard lock(mutex_);
    return action(*file_);
  }

  Bytes Image() { return With(ImageOf); }
  // Byte for byte. Fewer fields are not enough: a standby replays for minutes under one checkpoint.
  bool IsRecordedIn(const SecondCopy& copy);

  // Syncing needs no lock.
  SyncTarget sync_target() const { return {file_.get()}; }

 private:
  // One byte more than is right, so that a file that is too long equals no recorded image.
  static Bytes ImageOf(File& file) { return file.Read(0, kControlFileBytes + 1); }

  std::mutex mutex_;
  const std::shared_ptr<File> file_;
};

struct LineageFacts {
  bool control_is_recorded = false;
  bool ungated_server_runs = false;
  bool has_backup_label = false;  // Looked at only when mounting.
};

// Empty if lineage is certain.
constexpr std::optional<const char*> DoubtAbout(const LineageFacts& facts) {
  if (!facts.control_is_recorded) return "pg_control is not the one that clogfs last saw";
  if (facts.ungated_server_runs) return "a server is running without clogfs";
  if (facts.has_backup_label) return "the data directory has a backup_label";
  return std::nullopt;
}

class Lineage {
 public:
  Lineage(NativeControl& control, const ServerTracker& servers, Protection& protection,
          KernelCache& kernel_cache, Clock& clock)
      : control_(control),
        servers_(servers),
        protection_(protection),
        kernel_cache_(kernel_cache),
        clock_(clock) {}

  // True if `copy` may be trusted. Otherwise the state is void when this returns.
  bool Confirm(const SecondCopy& copy);

 private:
  bool ServerStaysUngated();

  NativeControl& control_;
  const ServerTracker& servers_;
  Protection& protection_;
  KernelCache& kernel_cache_;
  Clock& clock_;
};

}  // namespace clogfs
