// Whether anything has changed the cluster behind clogfs's back. The copy may be preferred to the
// native files only while nothing has.

#pragma once

#include <mutex>
#include <optional>

#include "clogengine/live/protection.h"
#include "clogengine/pg/control_file.h"
#include "clogengine/rules/witness.h"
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

  // As of its last sync. This does not wait for a write.
  ControlFile Durable() const {
    const std::lock_guard lock(durable_mutex_);
    return durable_;
  }
  void NoteDurable(const ControlFile& control) {
    const std::lock_guard lock(durable_mutex_);
    durable_ = control;
  }

  // Syncing needs no lock.
  SyncTarget sync_target() const { return {file_.get()}; }

 private:
  // One byte more than is right, so that a file that is too long equals no recorded image.
  static Bytes ImageOf(File& file) { return file.Read(0, kControlFileBytes + 1); }

  std::mutex mutex_;
  const std::shared_ptr<File> file_;
  mutable std::mutex durable_mutex_;
  ControlFile durable_;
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

// What the WAL says of the copy, while no server runs.
struct Hearing {
  Witness witness;
  Testimony testimony;
};

class Lineage {
 public:
  Lineage(NativeControl& control, PostgresVersion version, WalSource read_wal,
          const ServerTracker& servers, Protection& protection, KernelCache& kernel_cache,
          Clock& clock)
      : control_(control),
        version_(version),
        read_wal_(std::move(read_wal)),
        servers_(servers),
        protection_(protection),
        kernel_cache_(kernel_cache),
        clock_(clock) {}

  // True if `copy` may be trusted. Otherwise the state is void when this returns.
  bool Confirm(const SecondCopy& copy);

  // These two may read much WAL, and change nothing. The second may repeat an answer of a moment
  // ago, which is good enough for anything but healing.
  Hearing Hear(SecondCopy& copy);
  std::shared_ptr<const Hearing> HearLately(SecondCopy& copy);

  // Voids the state, for a copy that the WAL does not confirm.
  void Lose(SecondCopy& copy, const Testimony& testimony);

 private:
  bool ServerStaysUngated();

  NativeControl& control_;
  const PostgresVersion version_;
  const WalSource read_wal_;
  const ServerTracker& servers_;
  Protection& protection_;
  KernelCache& kernel_cache_;
  Clock& clock_;

  std::mutex hearing_mutex_;
  std::shared_ptr<const Hearing> last_hearing_;
  std::weak_ptr<IntentLog> last_heard_;  // Stands for its copy.
  Clock::Instant hearing_expires_;
};

}  // namespace clogfs
