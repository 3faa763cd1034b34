// A disk with a volatile write cache.
//
// A write is safe once a flush that began after it has finished. When the power is cut, a seeded
// choice of the other sectors survives, so writes are lost, torn and reordered. A sector itself is
// never torn. From then on every request fails with EIO.

#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "lab/fs/served_file.h"
#include "lab/rig.h"

namespace clogfs::lab {

inline constexpr uint64_t kSectorBytes = 512;

enum class Request { kRead, kWrite, kFlush };

// When to cut the power. A write that trips it is in the cache, and a flush has not happened.
struct CutTrigger {
  std::optional<Request> counted;  // Empty counts both writes and flushes.
  uint64_t count = 1;
  // If set, counting starts with the first write whose data it accepts.
  std::function<bool(ByteView data)> starts_at;
  // If set, a request counts only while this holds.
  std::function<bool()> counts_while;
};

class VolatileDisk final : public FileContent {
 public:
  // `on_cut` is called once `image` holds what survived, and before any request fails.
  VolatileDisk(std::span<char> image, uint64_t seed, std::function<void()> on_cut)
      : image_(image), dice_(seed), on_cut_(std::move(on_cut)) {}

  uint64_t Size() const override { return image_.size(); }
  Bytes Read(uint64_t offset, size_t size) override;
  // Takes whole sectors.
  void Write(uint64_t offset, ByteView data) override;
  void Flush() override;

  void SetFlushTime(std::chrono::microseconds time);
  void SetReadTime(std::chrono::microseconds time) { read_time_ = time; }
  void Arm(CutTrigger trigger);
  void Cut();
  // The next `count` requests of this kind fail with EIO, and have no effect.
  void Fail(Request kind, uint64_t count);
  // How many requests of this kind have arrived.
  uint64_t Count(Request kind);

 private:
  // The image holds the newest data, and the cache what is needed to take that back.
  struct CachedWrite {
    uint64_t number;
    uint64_t offset;
    Bytes replaced;
  };

  void Admit(Request kind);
  void CheckTrigger(Request kind, ByteView data);
  void CutLocked();
  void DropOldestWrite();

  const std::span<char> image_;
  std::mutex mutex_;
  Dice dice_;
  const std::function<void()> on_cut_;
  bool powered_ = true;
  std::chrono::microseconds flush_time_{};
  std::atomic<std::chrono::microseconds> read_time_{};
  std::deque<CachedWrite> cache_;  // Oldest first.
  uint64_t cached_bytes_ = 0;
  std::optional<CutTrigger> trigger_;
  std::map<Request, uint64_t> counts_;
  std::map<Request, uint64_t> failures_due_;
};

}  // namespace clogfs::lab
