// The few kinds of WAL record that clogfs needs. Each decoder gives nothing for a record of
// another kind, and throws Malformed for one of its kind that it cannot read.

#pragma once

#include "clogengine/pg/slru_entry.h"
#include "clogengine/pg/wal/wal_reader.h"

namespace clogfs {

// Some items of one size within a record's body. They may fill a gigabyte.
struct RecordList {
  uint64_t offset = 0;
  uint32_t count = 0;
};

struct TransactionEnd {
  Xid xid = 0;
  bool committed = false;
  RecordList subtransactions;  // They share its outcome.
  RecordList dropped_files;
  EntryValue commit_time;  // As pg_commit_ts has it, with the replication origin.
  // An origin came with no time of its own, which replay then leaves out of pg_commit_ts.
  bool replay_omits_time = false;
};

// A commit or an abort, of a prepared transaction or any other.
std::optional<TransactionEnd> DecodeTransactionEnd(const WalRecord& record,
                                                   PostgresVersion version);

// Its own XID, and then those of its subtransactions.
void ForEachXid(const WalRecord& record, const TransactionEnd& end,
                const std::function<void(Xid)>& take);

// The transaction that was prepared.
std::optional<Xid> DecodePrepare(const WalRecord& record);

// The XIDs of a prepared transaction, its own first, from its file in pg_twophase. Throws
// Malformed.
std::vector<Xid> DecodeTwoPhaseFile(ByteView content, PostgresVersion version);

// What pg_control would have of a checkpoint. The state says whether it is that of a shutdown.
std::optional<ControlFile> DecodeCheckpoint(const WalRecord& record, PostgresVersion version);

// Of such a record: the bytes that pg_control has a copy of.
Bytes CheckpointImageIn(const WalRecord& record);

// Where the backup began that ends here.
std::optional<WalLocation> DecodeBackupEnd(const WalRecord& record);

// How many subtransactions a transaction that is still open reports to standbys.
std::optional<uint32_t> DecodeAssignment(const WalRecord& record);

// Whether the record begins a new page of offsets or members.
bool BeginsMultixactPage(const WalRecord& record, Slru slru);

struct NewMultixact {
  Entry multixact = 0;
  WideEntry first_member = 0;
  uint32_t members = 0;
  Bytes list;

  EntryValue Member(uint32_t index) const;
};

std::optional<NewMultixact> DecodeNewMultixact(const WalRecord& record, PostgresVersion version);

// The first XID of the page of pg_xact that begins here. None of its XIDs has been handed out yet.
std::optional<Xid> DecodeNewXactPage(const WalRecord& record);

// The transactions that were open at one moment. All others before `next` had ended.
struct RunningTransactions {
  std::vector<Xid> xids;
  bool lacks_subtransactions = false;
  Xid next = 0;
};

std::optional<RunningTransactions> DecodeRunningTransactions(const WalRecord& record);

// Whether the record says that track_commit_timestamp is off.
bool SwitchesCommitTimesOff(const WalRecord& record, PostgresVersion version);

// False if no decoder here gives anything for the record, as for nearly all.
bool MayTellOfSlrus(const WalRecord& record);

// An entry on the oldest page that a truncation of this SLRU keeps.
std::optional<WideEntry> DecodeTruncation(const WalRecord& record, Slru slru);

// What replay may write in place of what the files have. This is the one decoder for every record.
struct FileChange {
  uint32_t database = 0;  // 0 for what all share.
  uint32_t file = 0;      // 0 for the whole database. With no database, it may be a tablespace.
  std::optional<uint32_t> block;  // Empty if the file is made, cut or removed.
};
void ForEachFileChange(const WalRecord& record, PostgresVersion version,
                       const std::function<void(const FileChange&)>& take);

std::optional<FileChange> DecodeFileTruncation(const WalRecord& record);

// An insert, an update or a delete in a table.
struct RowChange {
  struct Place {
    uint32_t block = 0;
    uint16_t item = 0;  // 0 if there is none.
  };

  uint32_t database = 0;
  uint32_t file = 0;
  Place ended;
  uint32_t new_block = 0;
  std::vector<uint16_t> new_items;
};

std::optional<RowChange> DecodeRowChange(const WalRecord& record, PostgresVersion version);

// Whether it prunes or freezes rows.
bool RemovesRows(const WalRecord& record);

}  // namespace clogfs
