// The WAL that the next start would replay, if the cluster had all that some archives have.

#pragma once

#include <map>

#include "clogengine/pg/wal/recent_wal.h"

namespace clogfs {

struct ReplayableWal {
  bool has_checkpoint = false;  // Unbroken from the redo point. Otherwise the rest is empty.
  WalLocation end = 0;
  Xid next_xid = 0;
  std::optional<uint64_t> last_commit_time;
  // What the cluster's own folder lacks of it, by the name that it must get there.
  std::map<std::string, WalFileId> borrowed;
};

// The first archive is the cluster's own.
ReplayableWal FindReplayableWal(const WalArchives& archives, const ControlFile& control,
                                PostgresVersion version);

}  // namespace clogfs
