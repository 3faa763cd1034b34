// Which pages must exist, going by pg_control. A checkpoint writes out the page of every entry that
// was handed out before it. The page of the next entry is made only when that is handed out.

#pragma once

#include "clogengine/audit/cluster/survey.h"
#include "clogengine/pg/entries.h"

namespace clogfs {

inline constexpr Xid kFirstNormalXid = 3;

struct NeededSegment {
  SegmentNumber number = 0;
  PageSet pages;
};

struct Need {
  std::vector<NeededSegment> segments;  // Oldest first, which after a wraparound is not by number.
  bool last_page_is_open = false;       // The server reads it when it starts, or at its next entry.
  bool oldest_is_a_guess = false;       // Older releases of pg_resetwal and pg_upgrade made one up.
  bool has_entries = false;
};

// Replay may then have switched commit timestamps off and on. That removes all their files, and
// pg_control can go on claiming them, even after a promotion.
inline bool HasBeenInRecovery(const ControlFile& control) {
  return control.timeline > 1 || control.state == ClusterState::kInArchiveRecovery ||
         control.state == ClusterState::kShutDownInRecovery;
}

bool OldestXidIsAGuess(const ControlFile& control);

// pg_control does not name the oldest member. It is the offset of the oldest multixact.
Need NeedOf(const ControlFile& control, Slru slru, std::optional<WideEntry> oldest_member = {});

// The 64-bit XID that is nearest to the next one. Negative if it would be before the first.
int64_t WidenXid(const ControlFile& control, Xid xid);

}  // namespace clogfs
