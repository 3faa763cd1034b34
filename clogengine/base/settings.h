#pragma once

#include <chrono>
#include <optional>

#include "iosched/bytes.h"

namespace clogfs {

enum class Mode {
  kCheckpoint,  // The server's segment fsyncs wait for the next barrier.
  kStrict,      // No fsync is deferred.
};

struct EngineSettings {
  Mode mode = Mode::kStrict;

  bool allow_damage = false;  // A server may start on files that are known to be damaged.
  uint64_t log_bytes = 32 * kMiB;
  uint64_t cache_bytes = 16 * kMiB;
  // How long a change that must be logged waits for room before the state is voided.
  std::chrono::milliseconds log_full_timeout = std::chrono::seconds(5);

  // A write runs a barrier itself rather than let unsynced changes tie up more than this.
  size_t most_unsynced_files = 512;
  uint64_t most_unsynced_bytes = 16 * kMiB;
  bool pace_writeback = true;

  uint64_t scrub_bytes_per_second = 16 * kMiB;
  std::chrono::seconds scrub_interval = std::chrono::hours(6);

  std::optional<uint64_t> reserve_bytes;  // See rules/reserve.h for the default.
  uint64_t trash_bytes = 256 * kMiB;
  std::chrono::seconds trash_age = std::chrono::hours(7 * 24);
};

}  // namespace clogfs
