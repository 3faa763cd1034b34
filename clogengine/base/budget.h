// How long a long read may take, and whom it tells how far it has come.

#pragma once

#include <chrono>
#include <functional>
#include <string_view>

namespace clogfs {

// `total` is 0 if it is not known. May be null.
using Meter = std::function<void(std::string_view what, uint64_t bytes, uint64_t total)>;

struct Budget {
  using Instant = std::chrono::steady_clock::time_point;

  bool IsSpent() const { return std::chrono::steady_clock::now() >= deadline; }
  void Show(std::string_view what, uint64_t bytes, uint64_t total = 0) const {
    if (meter) meter(what, bytes, total);
  }

  Instant deadline = Instant::max();
  Meter meter;
};

}  // namespace clogfs
