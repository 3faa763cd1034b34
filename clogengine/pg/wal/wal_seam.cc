#include "clogengine/pg/wal/wal_seam.h"

#include <utility>

#include "clogengine/base/encoding.h"

namespace clogfs {

std::optional<Xid> NextXidIn(const WalRecord& record, PostgresVersion version) try {
  if (const auto checkpoint = DecodeCheckpoint(record, version)) return checkpoint->next_xid;
  const auto running = DecodeRunningTransactions(record);
  return running ? std::optional(running->next) : std::nullopt;
} catch (const Malformed&) {
  return std::nullopt;  // It may be no part of the chain. If it is, the walker says so.
}

bool SeamHolds(WalReader& ours, WalReader* theirs, WalLocation end, std::optional<Xid> idle_next,
               PostgresVersion version) {
  for (auto record = ours.Next(); record && record->start < end && (theirs != nullptr || idle_next);
       record = ours.Next()) {
    if (const std::optional<WalRecord> twin = theirs != nullptr ? theirs->Next() : std::nullopt) {
      if (twin->xid != record->xid || twin->info != record->info || twin->body != record->body)
        return false;
      // These have the time, so no other server wrote the same. The two may part later.
      if (DecodeTransactionEnd(*record, version) || DecodeCheckpoint(*record, version)) return true;
    } else {
      theirs = nullptr;
    }
    // Our first new transaction must be the one that was next there.
    const auto running = DecodeRunningTransactions(*record);
    if (record->xid == idle_next || (running && std::ranges::count(running->xids, idle_next) > 0))
      idle_next.reset();
    const std::optional<Xid> next = NextXidIn(*record, version);
    if (next && idle_next && next != std::exchange(idle_next, std::nullopt)) return false;
  }
  return true;
}

}  // namespace clogfs
