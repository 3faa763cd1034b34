// Deciding, for one SLRU, which absent or wrong pages are damage and which have an innocent cause.
// The first case that fits decides:
//
// - The copy has it recorded: damage, unless a power cut explains it.
// - Older than all that any database refers to: truncated.
// - The WAL logs its truncation since the checkpoint: truncated, or unconfirmed in a gap.
// - Before the first file, and the WAL cannot tell: unconfirmed.
// - In a backup older than its pg_control, and begun since or after the last file: unsettled.
// - Before the first file where the oldest XID is a guess, or after a page that the counter left
//   half used: skipped, unless the server needs it or a witness shows that it was in use.
// - Anything else that pg_control needs: damage.
//
// A page that is there and is needed is damaged if no server can have written it, or if it is blank
// and a witness shows that it was in use.

#pragma once

#include <map>

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/audit/judge/findings.h"
#include "clogengine/audit/wal_scan.h"

namespace clogfs {

using SegmentsFacts = std::map<SegmentNumber, SegmentFacts>;

struct Circumstances {
  bool shut_down = false;    // So pg_control is up to date.
  bool in_recovery = false;  // A backup, a standby, or what was either.
  bool control_is_ahead = false;
  std::optional<ControlFile> backup_start;  // Then the counters that the files must have reached.
  bool databases_known = false;             // So `outlived` can be believed when it says no.

  // Each of these is asked only if it matters, since it may read much.
  std::function<Truncation(SegmentId)> truncation = [](SegmentId) { return Truncation::kNone; };
  // Whether the databases have left the segment behind: kLogged if all have.
  std::function<Truncation(SegmentId)> outlived = [](SegmentId) { return Truncation::kNone; };
  // Whether the WAL shows XIDs beyond the segment.
  std::function<bool(SegmentId)> filled_since = [](SegmentId) { return false; };
  // Whether pg_resetwal may have been told that this page of commit timestamps exists.
  std::function<bool(PageId)> claimed_by_hand = [](PageId) { return false; };
  // Whether a commit may have been under way on this page of pg_xact.
  std::function<bool(PageId)> may_be_committing = [](PageId) { return true; };
  // Whether a witness shows that a blank or absent page was in use.
  std::function<bool(PageId)> was_used = [](PageId) { return false; };
};

std::vector<Verdict> Judge(Slru slru, const Need& need, const SegmentsFacts& found,
                           const Circumstances& circumstances);

}  // namespace clogfs
