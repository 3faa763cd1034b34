// A file whose changes the next barrier makes durable.
//
// After a failed sync Linux may mark the unwritten pages clean, so that a second sync succeeds with
// the data gone. A TrackedFile therefore keeps each write until a sync that covers it has
// succeeded, and after a failure it writes them all again before it is synced again.
//
// A file must have only one TrackedFile that writes, or a rewrite could bury a newer write.

#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "iosched/disk.h"
#include "iosched/group_commit.h"

namespace clogfs {

class TrackedFile final : public Syncable, public std::enable_shared_from_this<TrackedFile> {
 public:
  TrackedFile(std::unique_ptr<File> file, GroupCommit& group);
  ~TrackedFile() override;

  Bytes Read(uint64_t offset, size_t size);
  FileStatus Stat() { return file_->Stat(); }
  void DropCachedPages() { file_->DropCachedPages(); }

  void Write(uint64_t offset, SharedBytes data);
  void Truncate(uint64_t size);
  void SetAttributes(const Attributes& attributes);
  bool HasUnsyncedWrites() const { return kept_bytes_ > 0; }

  // For a change made by other means, such as creating the file.
  void MarkDirty() { group_.MarkDirty(shared_from_this()); }

  SyncTarget BeginSync() override;
  std::error_code EndSync(std::error_code result) override;
  bool Pace() noexcept override;

 private:
  struct KeptWrite {
    uint64_t serial;
    uint64_t offset;
    SharedBytes data;
  };

  void Recount();

  const std::unique_ptr<File> file_;
  GroupCommit& group_;
  const std::shared_ptr<std::atomic<uint64_t>> group_bytes_;

  std::mutex mutex_;
  std::vector<KeptWrite> kept_;  // Oldest first.
  std::atomic<uint64_t> kept_bytes_ = 0;
  uint64_t last_serial_ = 0;
  uint64_t syncing_serial_ = 0;
  uint64_t paced_serial_ = 0;
  bool must_rewrite_ = false;
  bool in_doubt_ = false;  // From the start of a sync until one has succeeded.
};

// A directory whose entries the next barrier makes durable.
//
// There is nothing to write again after a failure. Entries are journalled metadata, and a
// filesystem that fails to write its journal goes on failing.
class TrackedDirectory final : public Syncable {
 public:
  explicit TrackedDirectory(std::shared_ptr<Directory> directory)
      : directory_(std::move(directory)) {}

  SyncTarget BeginSync() override { return {directory_.get(), SyncTarget::Kind::kDirectory}; }

 private:
  const std::shared_ptr<Directory> directory_;
};

}  // namespace clogfs
