// What the WAL in the data directory tells of the SLRU files. Those must have all that came before
// the redo point, and may lack whatever came after it.

#pragma once

#include <set>

#include "clogengine/audit/cluster/survey.h"
#include "clogengine/pg/heap/table_files.h"
#include "clogengine/pg/wal/wal_reader.h"
#include "clogengine/pg/xid_set.h"

namespace clogfs {

// What backup_label says of the checkpoint that recovery will start from.
struct BackupLabel {
  WalLocation redo = 0;
  WalLocation checkpoint = 0;
  uint32_t timeline = 0;
  bool from_standby = false;  // pg_rewind says so too.
};

std::optional<BackupLabel> ReadBackupLabel(Directory& data);

// Where recovery would start. The SLRU files have all that came before.
WalLocation RedoPoint(const ControlFile& control, const std::optional<BackupLabel>& label);

// A backup's files are of different moments until recovery has run. The label on a live server is
// for another's use.
bool IsUnrecoveredBackup(const ClusterView& view);

// Whether the files have all that there is to know, and pg_control is up to date.
bool IsShutDown(const ClusterView& view);

// VACUUM removes segments at once, and pg_control learns of it only at the next checkpoint. In
// between, the WAL alone can tell its work from an accident.
enum class Truncation { kNone, kLogged, kUnknown };

// What has happened since the redo point, on any timeline that recovery may have followed.
struct RecentWal {
  // Whether the WAL goes as far as the other files do. If not, what it lacks proves nothing.
  bool complete = false;
  bool may_lack_truncations = true;
  XidSet committed;
  XidSet aborted;
  XidSet multixacts;
  Xid next_xid = 0;                     // After every XID that pg_control or a record names.
  std::map<Slru, WideEntry> kept_from;  // Where the last truncation stopped.

  Truncation TruncationOf(SegmentId segment) const;
};

// How many XIDs a running server may have handed out that the WAL on disk does not show yet.
inline constexpr Xid kMostXidsUnlogged = 500'000;

RecentWal ReadRecentWal(const ClusterView& view, Deadline deadline = kNoDeadline);

// Goes back from the redo point for as long as the chain is unbroken, a file at a time. It passes
// on the pages that got a commit or a multixact, and goes on while `take` returns true.
void ReadEarlierWal(const ClusterView& view, Deadline deadline,
                    const std::function<bool(const std::set<PageId>&)>& take);

// The counters that pg_resetwal or initdb set, while the WAL still begins with its checkpoint.
std::optional<ControlFile> CountersAtLastReset(const ClusterView& view);

// The checkpoint that all the files have reached. A backup copies pg_control last.
struct ReachedCheckpoint {
  bool control_is_ahead = false;
  std::optional<ControlFile> counters;  // Empty in a backup whose WAL is not at hand.
};

ReachedCheckpoint CheckpointOfTheFiles(const ClusterView& view);

// Whether the WAL has something else where that checkpoint was, so that a restore discarded it.
bool WalDisowns(const ClusterView& view, const ControlFile& earlier);

}  // namespace clogfs
