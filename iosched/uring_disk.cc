// A batch writes its files back, and then syncs them all in one submission. If the ring ever fails,
// threads do its work from then on.

#include <liburing.h>
#include <poll.h>

#include <atomic>
#include <mutex>

#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr size_t kRingEntries = 1024;
// The kernel says this too, if it cannot start a thread for a request, as at a limit on processes.
const std::error_code kNotTried = std::make_error_code(std::errc::operation_canceled);

class UringDisk final : public Disk {
 public:
  ~UringDisk() override {
    if (open_) io_uring_queue_exit(&ring_);
  }

  // False unless a request really completes: some sandboxes allow the set-up and nothing else.
  bool Open() {
    open_ = io_uring_queue_init(kRingEntries, &ring_, 0) == 0;
    if (!open_) return false;
    // The default is four workers a core. Kernels before 5.15 refuse this, and are only slower.
    std::array<unsigned, 2> workers = {kParallelSyncs, 0};
    io_uring_register_iowq_max_workers(&ring_, workers.data());
    std::error_code result;
    io_uring_prep_nop(Queue(result));
    Complete();
    return !result && !broken_;
  }

  std::vector<std::error_code> Sync(std::span<const SyncTarget> targets) override {
    const std::lock_guard lock(mutex_);
    if (broken_) return threads_->Sync(targets);
    const bool data_only = SyncsDataOnly(targets);
    // The kernel would hand it to a thread, which costs two wake-ups.
    if (targets.size() == 1) return {SyncDirectly(targets[0], data_only)};
    std::vector<std::error_code> results = WriteBack(targets);
    std::vector<std::error_code> synced(targets.size(), kNotTried);
    for (size_t i = 0; i < targets.size() && !broken_; ++i) {
      io_uring_prep_fsync(Queue(synced[i]), DescriptorOf(targets[i]),
                          data_only ? IORING_FSYNC_DATASYNC : 0);
      if (queued_.size() == kRingEntries) Complete();
    }
    Complete();
    for (size_t i = 0; i < targets.size(); ++i) {
      if (synced[i] == kNotTried) synced[i] = SyncDirectly(targets[i], data_only);
      if (synced[i]) results[i] = synced[i];
    }
    return results;
  }

  std::string_view Method() const override { return broken_ ? threads_->Method() : "io_uring"; }

 private:
  io_uring_sqe* Queue(std::error_code& result) {
    queued_.emplace_back(io_uring_get_sqe(&ring_), &result);
    return queued_.back().first;
  }

  // Submits what is queued, and waits for all that the kernel has taken. Even on a ring that has
  // failed, those requests are waited for: each may bear the only report of an error.
  void Complete() {
    for (const auto& [request, result] : queued_) io_uring_sqe_set_data(request, result);
    unsigned waiting = queued_.size();
    queued_.clear();
    while (waiting > (broken_ ? io_uring_sq_ready(&ring_) : 0)) {
      if (broken_) {
        pollfd completed{ring_.ring_fd, POLLIN, 0};
        poll(&completed, 1, -1);
      } else {
        const int status = io_uring_submit_and_wait(&ring_, waiting);
        broken_ = status < 0 && status != -EINTR;
      }
      for (io_uring_cqe* done = nullptr;
           io_uring_cq_ready(&ring_) > 0 && io_uring_peek_cqe(&ring_, &done) == 0; --waiting) {
        *static_cast<std::error_code*>(io_uring_cqe_get_data(done)) =
            done->res < 0 ? std::error_code(-done->res, std::generic_category())
                          : std::error_code();
        io_uring_cqe_seen(&ring_, done);
      }
    }
  }

  const std::unique_ptr<Disk> threads_ = MakePoolDisk();
  std::mutex mutex_;
  io_uring ring_{};
  bool open_ = false;
  std::atomic<bool> broken_ = false;
  std::vector<std::pair<io_uring_sqe*, std::error_code*>> queued_;
};

}  // namespace

std::unique_ptr<Disk> MakeUringDisk() {
  auto disk = std::make_unique<UringDisk>();
  return disk->Open() ? std::move(disk) : nullptr;
}

}  // namespace clogfs
