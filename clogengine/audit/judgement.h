// Deciding, for one SLRU, which absent or wrong pages are damage and which have an innocent cause.
// The first case that fits decides:
//
// - The copy has it recorded: damage, unless a power cut explains it.
// - Before the first file, and the oldest XID is a guess: skipped.
// - The WAL logs a truncation since the checkpoint: truncated, or unconfirmed in a gap.
// - Before the first file, and the WAL cannot tell: unconfirmed.
// - After the last file, in a backup older than its pg_control: unsettled.
// - After a page that the counter left half used: skipped, unless the server needs it or an older
//   copy shows that it was written.
// - Anything else that pg_control needs: damage.

#pragma once

#include <map>

#include "clogengine/audit/finding.h"
#include "clogengine/audit/needs.h"
#include "clogengine/audit/wal_scan.h"

namespace clogfs {

using SegmentsFacts = std::map<uint32_t, SegmentFacts>;

struct Circumstances {
  bool shut_down = false;  // So pg_control is up to date.
  bool server_runs = false;
  bool in_recovery = false;  // A standby, or a backup.
  bool control_is_ahead = false;
  // Asked only if it matters, since it may read much WAL.
  std::function<Truncation()> truncation;
  // Whether an untrusted copy or the trash has the page. Asked only about a gap.
  std::function<bool(PageId)> was_written = [](PageId) { return false; };
};

std::vector<Verdict> Judge(Slru slru, const Need& need, const SegmentsFacts& found,
                           const Circumstances& circumstances);

}  // namespace clogfs
