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
  uint64_t commit_time = 0;
};

struct Aftermath {
  std::optional<LastSoundPoint> last_sound;
  std::vector<HarmedTable> tables;
  std::set<Xid> overruled;  // Those whose rows were revived. They cannot come back whole.
  // Otherwise the WAL lacks some of those transactions, or their pages await replay.
  bool is_complete = true;
};

Aftermath FindAftermath(Judge& judge, const Misreading& misreading);

}  // namespace clogfs
