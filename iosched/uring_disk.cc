// A batch is two submissions. The first starts writeback on every file, so that the device gets
// all the data at once. The second syncs them all, so that they share its cache flushes.

#include <fcntl.h>
#include <liburing.h>

#include <mutex>
#include <thread>

#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr size_t kRingEntries = 1024;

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
    std::vector<std::error_code> results(targets.size());
    for (size_t i = 0; i < targets.size() && targets.size() > 1 && !broken_; ++i) {
      if (targets[i].kind == SyncTarget::Kind::kDirectory) continue;
      io_uring_prep_sync_file_range(Queue(results[i]), DescriptorOf(targets[i]), 0, 0,
                                    SYNC_FILE_RANGE_WRITE);
      if (queued_.size() == kRingEntries) Complete();
    }
    Complete();
    for (size_t i = 0; i < targets.size() && !broken_; ++i) {
      io_uring_prep_fsync(Queue(results[i]), DescriptorOf(targets[i]),
                          SyncsDataOnly(targets) ? IORING_FSYNC_DATASYNC : 0);
      if (queued_.size() == kRingEntries) Complete();
    }
    Complete();
    for (size_t i = 0; i < targets.size(); ++i) {
      if (broken_) results[i] = broken_;
      // The kernel could not start a worker, as at a limit on processes, and so never tried.
      if (results[i] == std::errc::operation_canceled) {
        results[i] = SyncDirectly(targets[i], SyncsDataOnly(targets));
      }
    }
    return results;
  }

  std::string_view Method() const override { return "io_uring"; }

 private:
  io_uring_sqe* Queue(std::error_code& result) {
    queued_.emplace_back(io_uring_get_sqe(&ring_), &result);
    return queued_.back().first;
  }

  // Submits what is queued and waits for all of it.
  void Complete() {
    for (const auto& [request, result] : queued_) io_uring_sqe_set_data(request, result);
    unsigned waiting = queued_.size();
    queued_.clear();
    while (waiting > 0) {
      const int status = io_uring_submit_and_wait(&ring_, waiting);
      // ENOMEM comes from a thread's first submission, before anything is submitted.
      if (status == -ENOMEM || status == -EAGAIN) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      } else if (status < 0 && status != -EINTR) {
        // Requests may still be in flight, so no later completion on this ring can be trusted.
        broken_.assign(-status, std::generic_category());
        return;
      }
      for (io_uring_cqe* done = nullptr; io_uring_peek_cqe(&ring_, &done) == 0; --waiting) {
        auto* result = static_cast<std::error_code*>(io_uring_cqe_get_data(done));
        const bool would_hide_error = *result && done->res == -ECANCELED;
        if (done->res < 0 && !would_hide_error) result->assign(-done->res, std::generic_category());
        io_uring_cqe_seen(&ring_, done);
      }
    }
  }

  std::mutex mutex_;
  io_uring ring_{};
  bool open_ = false;
  std::error_code broken_;
  std::vector<std::pair<io_uring_sqe*, std::error_code*>> queued_;
};

}  // namespace

std::unique_ptr<Disk> MakeUringDisk() {
  auto disk = std::make_unique<UringDisk>();
  return disk->Open() ? std::move(disk) : nullptr;
}

}  // namespace clogfs
