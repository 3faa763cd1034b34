#include "clogengine/live/room.h"

#include <spdlog/spdlog.h>

#include "clogengine/state/state_folder.h"
#include "iosched/descriptor.h"

namespace clogfs {
namespace {

constexpr uint64_t kSmallestLogBytes = 4 * kMiB;
constexpr uint64_t kBytesForAStart = 256 * kKiB;
// A new state takes a dozen, and its catalog a few more while it compacts.
constexpr uint64_t kHeadwayInodes = 16;
constexpr uint64_t kInodesOfANewState = 2 * kHeadwayInodes;
// With room to spare, the state's own size hardly matters, and its trash may be many files.
constexpr auto kMeasuringInterval = std::chrono::seconds(10);

}  // namespace

Room::Supplies Room::Measure(uint64_t headway_bytes) {
  const DiskSpace space = global_->Space();
  const uint64_t free = space.f_bavail * space.f_frsize;
  // Some filesystems make inodes as they go, and count none.
  const uint64_t free_inodes = space.f_files > 0 ? space.f_favail : ~uint32_t{0};
  const auto supplies = [&] {
    const uint64_t reserve = settings_.reserve_bytes.value_or(
        DefaultReserve(space.f_blocks * space.f_frsize, free + state_.bytes, kLeastReserveBytes));
    return Supplies{{free, reserve, headway_bytes},
                    {free_inodes, DefaultReserve(space.f_files, free_inodes + state_.inodes, 0),
                     kHeadwayInodes}};
  };
  const auto [bytes, inodes] = supplies();
  is_close_ = free < bytes.reserve + 2 * settings_.log_bytes ||
              free_inodes < inodes.reserve + 4 * kInodesOfANewState;
  if (is_close_ || clock_.Now() >= next_measuring_) {
    next_measuring_ = clock_.Now() + kMeasuringInterval;
    state_ = MeasureTree(*global_, kStateFolder);
  }
  reserve_bytes_ = supplies().bytes.reserve;
  spare_bytes_ = free - std::min<uint64_t>(free, reserve_bytes_);
  return supplies();
}

Crowding Room::Keep(uint64_t log_bytes, bool to_be_made) {
  // What is in the log has yet to reach the catalog, which for a moment holds twice what it
  // compacts.
  const uint64_t headway = (to_be_made ? 3 : 2) * log_bytes;
  Supplies now = Measure(headway);
  if (now.bytes.Shortfall() > 0 || now.inodes.Shortfall() > 0) {
    trash_.GiveBack(now.inodes.Shortfall() > 0 ? ~uint64_t{0} : now.bytes.Shortfall());
    now = Measure(headway);
  }
  const Crowding crowding = std::max(CrowdingOf(now.bytes), CrowdingOf(now.inodes));
  if (may_grow_.exchange(crowding == Crowding::kNone) && crowding != Crowding::kNone &&
      log_bytes > 0) {
    spdlog::warn("the copy stops growing, to leave the server {} MiB and {} inodes",
                 now.bytes.reserve / kMiB, now.inodes.reserve);
  }
  return crowding;
}

void Room::Require(uint64_t bytes) const {
  const DiskSpace space = global_->Space();
  if (bytes > 0 && space.f_bavail * space.f_frsize < bytes + kBytesForAStart)
    ThrowErrno(ENOSPC, "find the room to heal a segment");
}

bool Room::IsCrowdedOut() {
  const auto [bytes, inodes] = Measure(0);
  return std::max(CrowdingOf(bytes), CrowdingOf(inodes)) == Crowding::kGiveUp;
}

uint64_t Room::ForNewLog() try {
  const auto [bytes, inodes] = Measure(0);
  const auto spare = [](const Supply& supply, uint64_t ours) {
    return supply.free + ours - std::min(supply.reserve, supply.free + ours);
  };
  const uint64_t log_bytes = std::min(settings_.log_bytes, spare(bytes, state_.bytes) / 4);
  const bool fits = log_bytes >= std::min(settings_.log_bytes, kSmallestLogBytes) &&
                    spare(inodes, state_.inodes) >= kInodesOfANewState;
  return fits ? log_bytes : 0;
} catch (const std::system_error& error) {
  if (error.code() == std::errc::io_error) throw;
  return 0;
}

}  // namespace clogfs
