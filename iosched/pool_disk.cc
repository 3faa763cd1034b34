// Batches without io_uring: the caller writes back every file, then threads sync them.

#include <fcntl.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

std::error_code ErrorOf(int result) {
  return result < 0 ? std::error_code(errno, std::generic_category()) : std::error_code();
}

class PoolDisk final : public Disk {
 public:
  std::vector<std::error_code> Sync(std::span<const SyncTarget> targets) override {
    const std::lock_guard one_batch(batch_mutex_);
    std::vector<std::error_code> results = WriteBack(targets);
    Grow(std::min<size_t>(targets.size(), kParallelSyncs));

    std::unique_lock lock(mutex_);
    targets_ = targets;
    data_only_ = SyncsDataOnly(targets);
    results_ = results;
    untaken_ = unfinished_ = targets.size();
    for (size_t i = 1; i < targets.size(); ++i) work_.notify_one();
    Drain(lock);
    finished_.wait(lock, [this] { return unfinished_ == 0; });
    return results;
  }

  std::string_view Method() const override { return "threads"; }

 private:
  // The caller works too, so a batch completes even if no thread can be had.
  void Grow(size_t workers) try {
    while (threads_.size() + 1 < workers) {
      threads_.emplace_back([this](const std::stop_token& stop) {
        std::unique_lock lock(mutex_);
        while (work_.wait(lock, stop, [this] { return untaken_ > 0; })) Drain(lock);
      });
    }
  } catch (const std::system_error&) {
    return;
  }

  void Drain(std::unique_lock<std::mutex>& lock) {
    while (untaken_ > 0) {
      const size_t index = --untaken_;
      const SyncTarget target = targets_[index];
      const bool data_only = data_only_;
      lock.unlock();
      const std::error_code error = SyncDirectly(target, data_only);
      lock.lock();
      if (error) results_[index] = error;
      if (--unfinished_ == 0) finished_.notify_one();
    }
  }

  std::mutex batch_mutex_;
  std::mutex mutex_;
  std::condition_variable_any work_;
  std::condition_variable finished_;
  std::span<const SyncTarget> targets_;
  std::span<std::error_code> results_;
  bool data_only_ = false;
  size_t untaken_ = 0;
  size_t unfinished_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace

std::error_code SyncDirectly(const SyncTarget& target, bool data_only) {
  const int fd = DescriptorOf(target);
  return ErrorOf(data_only ? fdatasync(fd) : fsync(fd));
}

std::vector<std::error_code> WriteBack(std::span<const SyncTarget> batch) {
  std::vector<std::error_code> results(batch.size());
  if (batch.size() == 1) return results;
  for (const unsigned step : {SYNC_FILE_RANGE_WRITE, SYNC_FILE_RANGE_WAIT_AFTER}) {
    for (size_t i = 0; i < batch.size(); ++i) {
      if (batch[i].kind == SyncTarget::Kind::kDirectory || results[i]) continue;
      // The wait takes the file's error, of which the sync will then know nothing.
      results[i] = ErrorOf(sync_file_range(DescriptorOf(batch[i]), 0, 0, step));
    }
  }
  return results;
}

std::unique_ptr<Disk> MakePoolDisk() { return std::make_unique<PoolDisk>(); }

}  // namespace clogfs
