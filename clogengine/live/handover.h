// What an engine must know of the one before it to take over under a live server. It lies in memory
// that outlives a worker, so each field must make sense whenever the worker dies. A mount starts
// with a new one.

#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>

namespace clogfs {

// A page that was written, and that no sync is known to have covered. See takeover_debts.h.
struct OwedPage {
  std::atomic<uint64_t> serial = 0;  // It is owed while this is above Handover::settled_serial.
  std::atomic<uint64_t> place = 0;
  // The CRCs of its halves, since a kill can end a write between the two.
  std::atomic<uint64_t> written = 0;  // Of the last write that was complete,
  std::atomic<uint64_t> coming = 0;   // and of the last that began.
  std::atomic<bool> was_written = false;
};

struct Handover {
  static constexpr pid_t kAtRest = -1;

  std::atomic<pid_t> gated_server = 0;  // Its postmaster, kAtRest, or 0 for none.
  std::atomic<bool> server_wrote_control = false;
  std::atomic<int> checkpoints_awaited = 0;  // Whoever attaches sets this, and the server.
  // A worker has got as far as serving, so the next one does not come with the mount.
  std::atomic<bool> mounted = false;

  std::atomic<bool> shuns_state = false;  // The keeper sets this when workers keep failing.
  // Otherwise the state is stale, even if it could not be marked as void.
  std::atomic<bool> is_protected = false;
  std::atomic<bool> damage_unrecorded = false;  // So the new copy would pass it as good.
  std::atomic<bool> provisional = false;        // See EngineState.
  // Changes since the last good barrier may be missing from the log.
  std::atomic<bool> unlogged_changes = false;
  // A log that cannot be read this far is older than the native files.
  std::atomic<uint64_t> log_end = 0;
  // A good barrier has covered all records up to here, and their native writes.
  std::atomic<uint64_t> log_settled = 0;

  // What the next barrier owes.
  std::atomic<uint64_t> settled_serial = 0;
  std::atomic<uint64_t> unlisted_serial = 0;  // Of the last change that is no OwedPage.
  std::atomic<uint64_t> unlogged_serial = 0;  // Of the last such that the log may lack too.
  std::atomic<uint32_t> unlisted_under_way = 0;
  std::atomic<bool> lost_names = false;
  std::atomic<bool> lost_writes = false;
  // A good barrier has seen to each file that took a segment's name before this ctime.
  std::atomic<int64_t> names_settled_ns = 0;
  OwedPage control;
  std::atomic<uint32_t> pages_in_use = 0;
  std::array<OwedPage, 4096> pages;
};

}  // namespace clogfs
