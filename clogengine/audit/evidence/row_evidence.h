// What the rows of all tables say of each transaction, and which they need to have looked up.

#pragma once

#include "clogengine/audit/evidence/scratch.h"
#include "clogengine/pg/heap/table_files.h"

namespace clogfs {

// The outcomes that the server would have to look up for a row.
struct Lookups {
  // `locks_last` says that a lock from before may still be held, so that its multixact is read too.
  Lookups(const HeapRow& row, bool locks_last);

  std::optional<Xid> inserter;
  std::optional<Xid> deleter;
  std::optional<Entry> multixact;
};

// Only a running server or a prepared transaction holds row locks.
bool LocksLast(const ClusterView& view);

class RowEvidence {
 public:
  // For each transaction or multixact, whether any row has it so.
  enum Mark : uint8_t { kLookedUp = 1, kHintedCommitted = 2, kHintedAborted = 4 };

  explicit RowEvidence(Scratch& scratch) : xids_(scratch), multixacts_(scratch) {}

  void Read(const ClusterView& view, TableScan& scan);
  // False if the tables were not read, or not all of them. Any entry may then be needed.
  bool complete() const { return complete_; }

  uint8_t OfXid(Xid xid) const { return xids_.Get(xid / 2) >> xid % 2 * 4 & 0xF; }
  void MarkXid(Xid xid, uint8_t marks) { xids_.At(xid / 2) |= marks << xid % 2 * 4; }
  bool MayName(EntryRange xids) const { return xids_.MayHave({xids.first / 2, xids.last / 2}); }
  const Column<uint8_t>& multixacts() const { return multixacts_; }

 private:
  Column<uint8_t> xids_;  // Two in each byte.
  Column<uint8_t> multixacts_;
  bool complete_ = false;
};

}  // namespace clogfs
