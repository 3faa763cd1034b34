// How transactions ended since the last checkpoint, as far as recovery is sure to replay it.

#pragma once

#include <set>

#include "clogengine/pg/control_file.h"
#include "clogengine/pg/xid_set.h"

namespace clogfs {

struct WalOutcomes {
  // Whether the chain from the redo point reaches pg_control's checkpoint record. If it does not,
  // nothing counts as committed or aborted.
  bool readable = false;
  // With subtransactions, and with transactions that had been prepared.
  XidSet committed;
  XidSet aborted;
  std::set<Xid> prepared;  // Top-level transactions that still are.
};

// Counts only the unbroken chain from the redo point. Archive recovery may stop at a target, so if
// a file asks for that, it counts only up to minRecoveryPoint or the checkpoint record. Reads
// neither pg_control nor an SLRU, and does not throw for WAL that is missing or torn.
WalOutcomes OutcomesSinceCheckpoint(Directory& data, PostgresVersion version,
                                    const ControlFile& control);

// Whether recovery.signal, standby.signal or recovery.conf exists.
bool AsksForArchiveRecovery(Directory& data);

// The transactions that have a file in pg_twophase, and the names of those files.
std::map<Xid, std::string> PreparedOnDisk(Directory& data);

}  // namespace clogfs
