#pragma once

#include <algorithm>
#include <memory>
#include <mutex>

#include "clogengine/pg/control_file.h"
#include "clogengine/state/second_copy.h"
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
  bool IsRecordedIn(const SecondCopy& copy) {
    return With([&](File& file) {
      const std::vector<Bytes> images = copy.Control().images;
      return std::find(images.begin(), images.end(), ImageOf(file)) != images.end();
    });
  }

  // Orders writers, from their first look at the file until it has their image. Readers do not
  // wait.
  std::unique_lock<std::mutex> LockWriters() { return std::unique_lock(writer_mutex_); }
  std::unique_lock<std::mutex> TryToLockWriters() { return {writer_mutex_, std::try_to_lock}; }

  // As of its last sync. This does not wait for a write.
  ControlFile Durable() const {
    const std::lock_guard lock(durable_mutex_);
    return durable_;
  }
  void NoteDurable(const ControlFile& control) {
    const std::lock_guard lock(durable_mutex_);
    durable_ = control;
  }

  // As the running server found it, if that started through this worker after a clean stop.
  std::optional<ControlFile> CleanStart() const {
    const std::lock_guard lock(durable_mutex_);
    return clean_start_;
  }
  void NoteCleanStart(const std::optional<ControlFile>& control) {
    const std::lock_guard lock(durable_mutex_);
    clean_start_ = control;
  }

  // Syncing needs no lock.
  SyncTarget sync_target() const { return {file_.get()}; }

 private:
  // One byte more than is right, so that a file that is too long equals no recorded image.
  static Bytes ImageOf(File& file) { return file.Read(0, kControlFileBytes + 1); }

  std::mutex writer_mutex_;
  std::mutex mutex_;
  const std::shared_ptr<File> file_;
  mutable std::mutex durable_mutex_;
  ControlFile durable_;
  std::optional<ControlFile> clean_start_;
};

}  // namespace clogfs
