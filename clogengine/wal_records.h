// The few kinds of WAL record that tell of the SLRUs. Each decoder gives nothing for a record of
// another kind, and throws Malformed for one of its kind that it cannot read.

#pragma once

#include "clogengine/entries.h"
#include "clogengine/wal_reader.h"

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

// The redo point of a checkpoint.
std::optional<WalLocation> DecodeCheckpoint(const WalRecord& record);

struct NewMultixact {
  Entry multixact = 0;
  Entry first_member = 0;
  uint32_t members = 0;
};

std::optional<NewMultixact> DecodeNewMultixact(const WalRecord& record);

// An entry on the oldest page that a truncation of this SLRU keeps.
std::optional<Entry> DecodeTruncation(const WalRecord& record, Slru slru);

}  // namespace clogfs
