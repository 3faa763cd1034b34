// What a server did to rows while it misjudged their transactions, and what no hint shows any more.
//
// The WAL names the place of each row that a transaction made or ended. With the right outcomes,
// that tells which rows must be there and which must be dead. The tables tell which are.

#pragma once

#include "clogengine/audit/repair/misreading.h"

namespace clogfs {

struct HarmedTable {
  Table table;
  uint64_t pruned = 0;   // Live rows that are gone.
  uint64_t revived = 0;  // Dead ones that the server has changed again, locked or frozen.
};

// The end of the last transaction whose outcome was lost. The damage came later, unless there was
// more than one.
struct LastSoundPoint {
  WalLocation location = 0;
  Xid xid = 0;
  uint64_t commit_time = 0;
};

struct Aftermath {
  std::optional<LastSoundPoint> last_sound;
  std::vector<HarmedTable> tables;
  // With their true outcome, these would double a row or take away its only version.
  std::set<Xid> forked;
  std::set<Xid> without_a_version;
  // Otherwise the WAL lacks some of those transactions, or their pages await replay.
  bool is_complete = true;
  // These two are of any row at all, since the last sound point.
  bool has_made_rows = false;
  bool has_ended_rows = false;
};

Aftermath FindAftermath(Judge& judge, const Misreading& misreading);

}  // namespace clogfs
