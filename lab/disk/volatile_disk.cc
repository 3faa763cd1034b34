#include "lab/disk/volatile_disk.h"

#include <array>
#include <thread>
#include <unordered_set>

#include "iosched/descriptor.h"

namespace clogfs::lab {
namespace {

// Past this, the oldest writes become durable by themselves, as on a real device.
constexpr uint64_t kCacheBytes = 256 * kMiB;

}  // namespace

void VolatileDisk::Admit(Request kind) {
  if (!powered_) ThrowErrno(EIO, "reach a disk without power");
  ++counts_[kind];
  if (failures_due_[kind] == 0) return;
  --failures_due_[kind];
  ThrowErrno(EIO, "serve a request that was set to fail");
}

Bytes VolatileDisk::Read(uint64_t offset, size_t size) {
  std::this_thread::sleep_for(read_time_.load());
  const std::lock_guard lock(mutex_);
  Admit(Request::kRead);
  return {image_.data() + offset, size};
}

void VolatileDisk::Write(uint64_t offset, ByteView data) {
  if ((offset | data.size()) % kSectorBytes != 0) ThrowErrno(EINVAL, "write part of a sector");
  const std::lock_guard lock(mutex_);
  Admit(Request::kWrite);
  cache_.push_back({counts_[Request::kWrite], offset, Bytes(image_.data() + offset, data.size())});
  data.copy(image_.data() + offset, data.size());
  cached_bytes_ += data.size();
  while (cached_bytes_ > kCacheBytes) DropOldestWrite();
  CheckTrigger(Request::kWrite, data);
}

void VolatileDisk::Flush() {
  std::unique_lock lock(mutex_);
  Admit(Request::kFlush);
  CheckTrigger(Request::kFlush, {});
  const uint64_t last_covered = counts_[Request::kWrite];
  const std::chrono::microseconds time = flush_time_;
  lock.unlock();
  std::this_thread::sleep_for(time);
  lock.lock();
  if (!powered_) ThrowErrno(EIO, "finish a flush");
  while (!cache_.empty() && cache_.front().number <= last_covered) DropOldestWrite();
}

void VolatileDisk::DropOldestWrite() {
  cached_bytes_ -= cache_.front().replaced.size();
  cache_.pop_front();
}

void VolatileDisk::CheckTrigger(Request kind, ByteView data) {
  if (!trigger_) return;
  if (trigger_->starts_at && !trigger_->starts_at(data)) return;
  trigger_->starts_at = nullptr;
  if (trigger_->counted.value_or(kind) != kind) return;
  if (trigger_->counts_while && !trigger_->counts_while()) return;
  if (--trigger_->count > 0) return;
  CutLocked();
  ThrowErrno(EIO, "finish a request");
}

void VolatileDisk::CutLocked() {
  if (!std::exchange(powered_, false)) return;
  // Some cuts lose nearly everything and some nearly nothing, in sectors, blocks or long runs.
  const uint64_t survival_percent = std::array{0, 10, 50, 50, 90}.at(dice_.Between(0, 4));
  const uint64_t piece_bytes = std::array{kSectorBytes, 4 * kKiB, kMiB}.at(dice_.Between(0, 2));

  std::unordered_set<uint64_t> settled;  // Sectors where a newer write survived.
  for (auto write = cache_.rbegin(); write != cache_.rend(); ++write) {
    bool survives = false;
    for (uint64_t at = 0; at < write->replaced.size(); at += kSectorBytes) {
      if (at % piece_bytes == 0) survives = dice_.Percent(survival_percent);
      const uint64_t sector = write->offset + at;
      if (survives) settled.insert(sector);
      if (!settled.contains(sector)) write->replaced.copy(image_.data() + sector, kSectorBytes, at);
    }
  }
  cache_.clear();
  on_cut_();
}

void VolatileDisk::Cut() {
  const std::lock_guard lock(mutex_);
  CutLocked();
}

void VolatileDisk::SetFlushTime(std::chrono::microseconds time) {
  const std::lock_guard lock(mutex_);
  flush_time_ = time;
}

void VolatileDisk::Arm(CutTrigger trigger) {
  const std::lock_guard lock(mutex_);
  trigger_ = std::move(trigger);
}

void VolatileDisk::Fail(Request kind, uint64_t count) {
  const std::lock_guard lock(mutex_);
  failures_due_[kind] = count;
}

uint64_t VolatileDisk::Count(Request kind) {
  const std::lock_guard lock(mutex_);
  return counts_[kind];
}

}  // namespace clogfs::lab
