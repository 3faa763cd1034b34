#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace clogfs {

// Counts durations from any thread, with no lock.
class LatencyHistogram {
 public:
  // The buckets' upper bounds. Dashboards rely on them. A last bucket takes all that is slower.
  static constexpr std::array<int64_t, 19> kBoundsUs = {
      10,     25,     50,      100,     250,     500,       1'000,     2'500,     5'000,     10'000,
      25'000, 50'000, 100'000, 250'000, 500'000, 1'000'000, 2'500'000, 5'000'000, 10'000'000};

  void Add(std::chrono::nanoseconds duration) {
    const int64_t us = std::chrono::ceil<std::chrono::microseconds>(duration).count();
    const auto bucket = std::ranges::lower_bound(kBoundsUs, us) - kBoundsUs.begin();
    counts_[bucket].fetch_add(1, std::memory_order_relaxed);
    sum_ns_.fetch_add(duration.count(), std::memory_order_relaxed);
  }

  uint64_t CountIn(size_t bucket) const { return counts_[bucket].load(std::memory_order_relaxed); }
  double SumSeconds() const { return static_cast<double>(sum_ns_.load()) / 1e9; }

 private:
  std::array<std::atomic<uint64_t>, kBoundsUs.size() + 1> counts_{};
  std::atomic<int64_t> sum_ns_ = 0;
};

}  // namespace clogfs
