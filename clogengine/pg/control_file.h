// What global/pg_control says.

#pragma once

#include <optional>

#include "clogengine/pg/segment.h"
#include "clogengine/pg/version.h"
#include "iosched/disk.h"

namespace clogfs {

using WalLocation = uint64_t;

inline constexpr uint64_t kControlFileBytes = 8 * kKiB;

// PostgreSQL's DBState.
enum class ClusterState : uint32_t {
  kStartingUp = 0,
  kShutDown = 1,
  kShutDownInRecovery = 2,
  kShuttingDown = 3,
  kInCrashRecovery = 4,
  kInArchiveRecovery = 5,
  kInProduction = 6,
};

struct ControlFile {
  uint64_t system_id = 0;
  ClusterState state = ClusterState::kStartingUp;
  WalLocation checkpoint = 0;
  WalLocation redo = 0;
  uint32_t timeline = 0;
  uint32_t next_xid_epoch = 0;
  Xid next_xid = 0;
  Xid oldest_xid = 0;
  uint32_t next_multixact = 0;
  uint64_t next_member = 0;
  uint32_t oldest_multixact = 0;
  Xid oldest_commit_ts_xid = 0;  // 0 while commit timestamps are off.
  Xid newest_commit_ts_xid = 0;
  WalLocation min_recovery_point = 0;
  uint32_t min_recovery_timeline = 0;
  // Where a backup began and, if it is of a standby, ended. 0 once recovery has passed its end.
  WalLocation backup_start = 0;
  WalLocation backup_end = 0;
  uint32_t block_bytes = 0;
  uint32_t oldest_xid_database = 0;  // 0 if pg_resetwal set oldest_xid.
  Xid oldest_active_xid = 0;         // 0 unless an online checkpoint noted it for standbys.
  bool tracks_commit_ts = false;     // Changes at once, whereas the XIDs wait for a checkpoint.
  int64_t checkpoint_time = 0;       // In seconds.
  uint32_t blocks_per_table_file = 0;
  uint32_t wal_page_bytes = 0;
  uint32_t wal_segment_bytes = 0;
  bool has_data_checksums = false;
  uint32_t pages_per_segment = kPagesPerSegment;  // Of an SLRU. A build can change it from 19.
  uint32_t catalog_version = 0;

  // Otherwise a server runs, or the next one will replay WAL that the files may lack.
  bool IsShutDown() const {
    return state == ClusterState::kShutDown || state == ClusterState::kShutDownInRecovery;
  }
  // Every transaction before this had ended by the checkpoint, unless it is prepared. 0 if the
  // checkpoint does not say.
  constexpr Xid EndedBefore() const {
    return state == ClusterState::kShutDown ? next_xid : oldest_active_xid;
  }
  uint64_t FullNextXid() const { return uint64_t{next_xid_epoch} << 32 | next_xid; }
};

// The number by which a version of PostgreSQL names the layout of its pg_control. Betas and forks
// may have others, whose fields can lie anywhere.
uint32_t KnownControlVersion(PostgresVersion version);
// What the image calls its own, whether or not it verifies. 0 if it is too short to say.
uint32_t ControlVersionIn(ByteView image);

// Empty unless the image has this version's layout and its CRC holds.
std::optional<ControlFile> ParseControlFile(ByteView image, PostgresVersion version);

// An image that is too short to have one stays as it is.
Bytes WithFreshCrc(ByteView image, PostgresVersion version);

// These two take an image that verifies, and give one. The first writes what a repair may change:
// the system ID, the state, the places in the WAL but the redo point, the counters and the two
// switches.
Bytes WithFields(ByteView image, PostgresVersion version, const ControlFile& fields);
// `checkpoint` is from its record. If the image `is_guessed`, its settings are made such that they
// hinder no start.
Bytes WithCheckpoint(ByteView image, PostgresVersion version, ByteView checkpoint, bool is_guessed);

// The image with zeros for minRecoveryPoint, its timeline, and the two fields that any write may
// change: the time and the CRC. Empty unless the image verifies.
std::optional<Bytes> WithoutRecoveryPoint(ByteView image, PostgresVersion version);

// A read that races the server's write can be torn, so one that does not verify gets more tries.
Bytes ReadLiveControlImage(File& file, PostgresVersion version);

}  // namespace clogfs
