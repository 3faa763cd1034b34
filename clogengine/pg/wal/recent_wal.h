// What has happened since the redo point. The SLRU files may lack all of it.

#pragma once

#include <map>
#include <set>

#include "clogengine/pg/wal/wal_walker.h"
#include "clogengine/pg/xid_set.h"

namespace clogfs {

struct WalOutcomes {
  // Whether the chain from the redo point reaches pg_control's checkpoint record. If it does not,
  // nothing counts as committed or aborted.
  bool readable = false;
  bool has_files = false;  // Of any time.
  // With subtransactions, and with transactions that had been prepared.
  XidSet committed;
  XidSet aborted;
  std::set<Xid> prepared;  // Top-level transactions that still are.
};

// VACUUM removes segments at once, and pg_control learns of it only at the next checkpoint. In
// between, the WAL alone can tell its work from an accident.
enum class Truncation { kNone, kLogged, kUnknown };

// How many XIDs a running server may have handed out that the WAL on disk does not show yet.
inline constexpr Xid kMostXidsUnlogged = 500'000;

// Listens to a replay.
struct RecentWal final : WalListener {
  RecentWal(PostgresVersion of, Xid next) : version(of), next_xid(next) {}
  void Take(const WalRecord& record, WalOrigin origin) override;
  Truncation TruncationOf(SegmentId segment) const;

  PostgresVersion version;
  Xid next_xid;           // After every XID that pg_control or a record names.
  bool complete = false;  // As the chain's `has_all_recent`.
  bool may_lack_truncations = true;
  WalOutcomes outcomes;
  XidSet multixacts;
  std::map<Slru, WideEntry> kept_from;  // Where the last truncation stopped.
};

// As far as recovery is sure to replay. Reads neither pg_control nor an SLRU, and does not throw
// for WAL that is missing or torn.
WalOutcomes OutcomesSinceCheckpoint(Directory& data, PostgresVersion version,
                                    const ControlFile& control);

// Whether recovery.signal, standby.signal or recovery.conf exists.
bool AsksForArchiveRecovery(Directory& data);
// The transactions that have a file in pg_twophase, and the paths of those files.
std::map<Xid, std::string> PreparedOnDisk(Directory& data);

}  // namespace clogfs
