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

// Of bytes, or of inodes.
struct Supply {
  uint64_t free = 0;
  uint64_t reserve = 0;
  uint64_t headway = 0;  // What the state may yet take before it can be stopped.

  constexpr uint64_t Shortfall() const {
    return reserve + headway - std::min(free, reserve + headway);
  }
};

enum class Crowding {
  kNone,
  kStopGrowing,  // The trash and void catalogs go, and the copy takes in no more segments.
  kGiveUp,       // The server has eaten well into the reserve, and gets the copy's room too.
};

constexpr Crowding CrowdingOf(const Supply& supply) {
  if (supply.free < supply.reserve / 4 * 3) return Crowding::kGiveUp;
  return supply.Shortfall() > 0 ? Crowding::kStopGrowing : Crowding::kNone;
}

}  // namespace clogfs
