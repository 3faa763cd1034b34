// The few kinds of WAL record that tell of the SLRUs. Each decoder gives nothing for a record of
// another kind, and throws Malformed for one of its kind that it cannot read.

#pragma once

#include "clogengine/pg/entries.h"
#include "clogengine/pg/wal_reader.h"

namespace clogfs {

struct TransactionEnd {
  Xid xid = 0;
  bool committed = false;
  std::vector<Xid> subtransactions;  // They share its outcome.
};

// A commit or an abort, of a prepared transaction or any other.
std::optional<TransactionEnd> DecodeTransactionEnd(const WalRecord& record,
                                                   PostgresVersion version);

// The transaction that was prepared.
std::optional<Xid> DecodePrepare(const WalRecord& record);

// A checkpoint's place, its redo point and its three counters, as pg_control would have them.
std::optional<ControlFile> DecodeCheckpoint(const WalRecord& record, PostgresVersion version);

// Where the backup began that ends here.
std::optional<WalLocation> DecodeBackupEnd(const WalRecord& record);

// How many subtransactions a transaction that is still open reports to standbys.
std::optional<uint32_t> DecodeAssignment(const WalRecord& record);

// Whether the record begins a new page of offsets or members.
bool BeginsMultixactPage(const WalRecord& record, Slru slru);

struct NewMultixact {
  Entry multixact = 0;
  Entry first_member = 0;
  uint32_t members = 0;
};

std::optional<NewMultixact> DecodeNewMultixact(const WalRecord& record);

// An entry on the oldest page that a truncation of this SLRU keeps.
std::optional<Entry> DecodeTruncation(const WalRecord& record, Slru slru);

}  // namespace clogfs
