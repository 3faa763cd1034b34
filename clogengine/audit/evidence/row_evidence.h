// What the rows of all tables say of each transaction, and which they need to have looked up.

#pragma once

#include "clogengine/audit/evidence/scratch.h"
#include "clogengine/audit/evidence/tables.h"
#include "clogengine/pg/wal/recent_wal.h"

namespace clogfs {

// For a transaction or a multixact, whether any row has it so. A hinted row can be seen without
// its entry, and needs that only to be frozen.
enum Use : uint8_t {
  kLookedUp = 1,
  kHintedCommitted = 2,
  kHintedAborted = 4,
  kMayBeLookedUp = 8,  // In a file that no catalog lists, whose hints prove nothing.
};
inline constexpr uint8_t kNeeded = kLookedUp | kMayBeLookedUp;

// Where the WAL ends of the last change to a table's page.
WalLocation ChangedAt(ByteView page);

// The multixact whose members the server would read for the row.
std::optional<Entry> MultixactToRead(const HeapRow& row, const Bounds& bounds);

class RowEvidence {
 public:
  // The oldest and the newest that a table's rows name, as distances from the next.
  struct Span {
    void Add(int32_t distance) {
      oldest = std::min(oldest, distance);
      newest = std::max(newest, distance);
    }
    int32_t oldest = INT32_MAX;
    int32_t newest = INT32_MIN;
  };
  struct Spans {
    Span xids;
    Span multixacts;
    WalLocation last_change = 0;  // Of any of its pages.
  };

  // Without `keeps_uses`, it notes only the pages.
  RowEvidence(const Bounds& bounds, bool keeps_uses, Scratch& scratch);

  // Goes on from where it stopped. Returns whether it has come to the end.
  bool Read(Tables& tables, const RecentWal& recent, const std::function<bool()>& has_enough);

  // Whether a row shows that the page had an entry by the checkpoint: it is hinted as committed, or
  // names a multixact, and the WAL since does not explain that.
  bool ShowsUse(PageId page) const;
  uint8_t OfXid(Xid xid) const { return xids_.Get(xid / 2) >> xid % 2 * 4 & 0xF; }
  void MarkXid(Xid xid, uint8_t uses) { xids_.At(xid / 2) |= uses << xid % 2 * 4; }
  bool MayName(EntryRange xids) const { return xids_.MayHave({xids.first / 2, xids.last / 2}); }
  const Column<uint8_t>& multixacts() const { return multixacts_; }
  const Spans& SpansOf(size_t table) const { return spans_.at(table); }

 private:
  void Take(const HeapRow& row, const Table& table, const RecentWal& recent, Spans& spans);

  const Bounds& bounds_;
  const bool keeps_uses_;
  const SlruBounds& xact_ = bounds_.Of(Slru::kXact);
  const Slru offsets_slru_ = OffsetsSlru(bounds_.start.version);
  const SlruBounds& offsets_ = bounds_.Of(offsets_slru_);

  std::vector<Spans> spans_;  // Of the tables that have been read.
  std::vector<bool> used_xact_pages_;
  std::vector<bool> used_offset_pages_;
  Column<uint8_t> xids_;  // Two in each byte.
  Column<uint8_t> multixacts_;
};

}  // namespace clogfs
