// Whether WAL from one place may be joined to later WAL from another.
//
// A record names only where the one before it begins. Idle segments all have the same layout, so
// the WAL of a clone that went its own way can lead into ours by that test alone.

#pragma once

#include "clogengine/pg/wal/wal_records.h"

namespace clogfs {

// The next XID, if the record tells it.
std::optional<Xid> NextXidIn(const WalRecord& record, PostgresVersion version);

// `ours` reads the later WAL from the seam up to `end`, and `theirs` whatever the other place has
// there. `idle_next` is the next XID before the seam, if no transaction wrote in that segment.
bool SeamHolds(WalReader& ours, WalReader* theirs, WalLocation end, std::optional<Xid> idle_next,
               PostgresVersion version);

}  // namespace clogfs
