#include "iosched/group_commit.h"

#include <algorithm>
#include <utility>

namespace clogfs {

void GroupCommit::MarkDirty(std::shared_ptr<Syncable> member) {
  const std::lock_guard lock(mutex_);
  Enlist(std::move(member));
}

void GroupCommit::Enlist(std::shared_ptr<Syncable> member) {
  if (std::exchange(member->dirty_for_, member->needed_by_)) return;
  dirty_.push_back(std::move(member));
  ++held_members_;
}

bool GroupCommit::AnyDirty(SyncScope scope) const {
  return std::ranges::any_of(dirty_,
                             [&](const auto& member) { return member->dirty_for_ <= scope; });
}

bool GroupCommit::IsSynced(SyncScope scope) const {
  const std::lock_guard lock(mutex_);
  return !running_ && !AnyDirty(scope);
}

void GroupCommit::Sync(SyncScope scope) {
  Members led;
  std::unique_lock lock(mutex_);
  const bool any_dirty = AnyDirty(scope);
  // With nothing dirty, the caller's changes can still be in the batch that is running.
  const std::shared_ptr<Batch> batch = any_dirty ? next_ : running_;
  if (!batch) return;
  if (any_dirty) batch->scope = std::max(batch->scope, scope);
  while (!batch->done) {
    if (running_) {
      batch_done_.wait(lock);
    } else {
      led = Lead(lock);
    }
  }
  if (batch->error) throw std::system_error(batch->error, "could not sync");
}

GroupCommit::Members GroupCommit::Take(SyncScope scope) {
  if (scope == SyncScope::kEverything) {
    for (const auto& member : dirty_) member->dirty_for_.reset();
    return std::exchange(dirty_, {});
  }
  Members taken;
  for (const auto& member : dirty_) {
    if (std::exchange(member->dirty_for_, SyncScope::kEverything) == scope) taken.push_back(member);
  }
  return taken;
}

GroupCommit::Members GroupCommit::Lead(std::unique_lock<std::mutex>& lock) {
  running_ = std::exchange(next_, std::make_shared<Batch>());
  const SyncScope scope = running_->scope;
  Members members = Take(scope);

  lock.unlock();
  const auto start = std::chrono::steady_clock::now();
  uint64_t files = 0;
  const std::vector<std::error_code> results = SyncTogether(members, scope, files);
  lock.lock();

  for (size_t i = 0; i < members.size(); ++i) {
    if (!results[i]) continue;
    running_->error = results[i];
    Enlist(members[i]);
  }
  if (scope == SyncScope::kEverything) held_members_ -= members.size();
  ++counts_.batches;
  if (running_->error) {
    ++counts_.failed_batches;
  } else {
    counts_.files_synced += files;
    counts_.most_files_in_a_batch = std::max(counts_.most_files_in_a_batch, files);
  }
  if (observer_) observer_(start, files, running_->error);
  std::exchange(running_, nullptr)->done = true;
  batch_done_.notify_all();
  return members;
}

std::vector<std::error_code> GroupCommit::SyncTogether(const Members& members, SyncScope scope,
                                                       uint64_t& files) {
  const std::lock_guard lock(disk_mutex_);
  std::vector<std::error_code> results(members.size());
  std::vector<SyncTarget> targets;
  for (size_t i = 0; i < members.size(); ++i) {
    try {
      targets.push_back(members[i]->BeginSync());
      if (targets.back().kind != SyncTarget::Kind::kFile) continue;
      ++files;
      if (scope == SyncScope::kData) targets.back().kind = SyncTarget::Kind::kFileData;
    } catch (const std::system_error& error) {
      results[i] = error.code();
    }
  }
  const std::vector<std::error_code> synced = disk_.Sync(targets);
  for (size_t i = 0, target = 0; i < members.size(); ++i) {
    if (!results[i]) results[i] = members[i]->EndSync(synced[target++]);
  }
  return results;
}

std::error_code GroupCommit::SyncAside(SyncTarget target, const std::shared_ptr<Syncable>& member) {
  const std::lock_guard lock(disk_mutex_);
  std::vector<SyncTarget> targets = {target};
  if (member) targets.push_back(member->BeginSync());
  const std::vector<std::error_code> results = disk_.Sync(targets);
  if (member) member->EndSync(results.back());
  return results.front();
}

void GroupCommit::Pace(size_t most_members) {
  Members members;
  {
    const std::lock_guard lock(mutex_);
    members = dirty_;
  }
  for (const auto& member : members) {
    if (most_members == 0) break;
    if (member->Pace()) --most_members;
  }
}

BarrierCounts GroupCommit::Counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

}  // namespace clogfs
