// Barriers, with group commit.
//
// Invariants:
// - When Sync returns, every change in its scope that was marked dirty before the call is durable.
// - One batch runs at a time. Its first caller leads it, and those who arrive meanwhile share the
//   next. Nothing but other syncs waits while it runs.
// - A member that fails stays dirty, so it is part of every batch until it succeeds.

#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "iosched/disk.h"

namespace clogfs {

enum class SyncScope {
  kData,  // The bytes and names of files, but not their times, and no log.
  kEverything,
};

// Something that barriers make durable.
class Syncable {
 public:
  // `needed_by` is the narrowest scope that takes this in.
  explicit Syncable(SyncScope needed_by = SyncScope::kData) : needed_by_(needed_by) {}
  virtual ~Syncable() = default;

  // Called before a batch, which covers the changes made so far. Throwing fails the barrier.
  virtual SyncTarget BeginSync() = 0;
  // Called with the batch's result. Returns the error that the barrier should report.
  virtual std::error_code EndSync(std::error_code result) { return result; }
  // Starts writeback of the changes that are not yet on their way. True if there were any.
  virtual bool Pace() noexcept { return false; }

 private:
  friend class GroupCommit;
  const SyncScope needed_by_;
  // The narrowest scope that has something to sync here. Guarded by the GroupCommit's mutex.
  std::optional<SyncScope> dirty_for_;
};

struct BarrierCounts {
  uint64_t batches = 0;
  uint64_t failed_batches = 0;
  uint64_t files_synced = 0;  // Those of SyncTarget::Kind::kFile.
  uint64_t most_files_in_a_batch = 0;
};

// Hears of each batch as it ends: when it began, how many files it had, and its result.
using BatchObserver =
    std::function<void(std::chrono::steady_clock::time_point, uint64_t, std::error_code)>;

class GroupCommit {
 public:
  explicit GroupCommit(Disk& disk) : disk_(disk) {}

  // Call this after making a change, and before acknowledging it.
  void MarkDirty(std::shared_ptr<Syncable> member);

  // Throws std::system_error if anything could not be made durable. After kData the members stay
  // dirty, and so stay open, until everything is synced.
  void Sync(SyncScope scope);
  // Whether that would have nothing to wait for.
  bool IsSynced(SyncScope scope) const;
  void SyncAll() { Sync(SyncScope::kEverything); }

  // Syncs `target`, and `member` unless it is null, in a batch of their own between two barriers'
  // batches. The other members stay dirty. Returns the target's result.
  std::error_code SyncAside(SyncTarget target, const std::shared_ptr<Syncable>& member);

  // Starts writeback on at most this many members, those that have been dirty longest first.
  void Pace(size_t most_members);

  // What the unsynced changes tie up: a descriptor for each member, and the images that are kept
  // in case a sync fails.
  size_t HeldMembers() const { return held_members_; }
  uint64_t HeldBytes() const { return *held_bytes_; }
  // Members keep this count themselves, and may outlive the GroupCommit.
  std::shared_ptr<std::atomic<uint64_t>> held_bytes() const { return held_bytes_; }

  BarrierCounts Counts() const;
  // Call this before other threads run barriers. The observer must not wait or call back.
  void Observe(BatchObserver observer) { observer_ = std::move(observer); }

 private:
  using Members = std::vector<std::shared_ptr<Syncable>>;
  struct Batch {
    SyncScope scope = SyncScope::kData;
    bool done = false;
    std::error_code error;
  };

  void Enlist(std::shared_ptr<Syncable> member);
  bool AnyDirty(SyncScope scope) const;
  Members Take(SyncScope scope);
  // Returns the batch's members. To let go of one may close a file, so do that without the lock.
  Members Lead(std::unique_lock<std::mutex>& lock);
  std::vector<std::error_code> SyncTogether(const Members& members, SyncScope scope,
                                            uint64_t& files);

  Disk& disk_;
  mutable std::mutex mutex_;
  std::condition_variable batch_done_;
  Members dirty_;
  std::shared_ptr<Batch> running_;
  // Held while the disk works. Two syncs of one descriptor at once could hide an error from one.
  std::mutex disk_mutex_;
  std::shared_ptr<Batch> next_ = std::make_shared<Batch>();
  BarrierCounts counts_;
  BatchObserver observer_;
  std::atomic<size_t> held_members_ = 0;
  const std::shared_ptr<std::atomic<uint64_t>> held_bytes_ =
      std::make_shared<std::atomic<uint64_t>>(0);
};

}  // namespace clogfs
