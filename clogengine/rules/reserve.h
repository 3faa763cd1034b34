// How much of the disk is the server's alone, and what clogfs does as that runs short.
#pragma once

#include <algorithm>
#include <cstdint>

#include "iosched/bytes.h"

namespace clogfs {

inline constexpr uint64_t kLeastReserveBytes = 1024 * kMiB;

// In bytes or in inodes. The last quarter of a nearly full disk may still hold a small copy.
constexpr uint64_t DefaultReserve(uint64_t total, uint64_t free_without_state, uint64_t least) {
  return std::min(std::max(least, total / 20), free_without_state / 4 * 3);
}

}  // namespace clogfs
