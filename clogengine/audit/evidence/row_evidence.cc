#include "clogengine/audit/evidence/row_evidence.h"

#include "clogengine/base/encoding.h"

namespace clogfs {
namespace {

constexpr uint32_t kXidsOnAPage = EntriesPerPage(Slru::kXact);

// All that a row says of its transactions. Rows that follow each other often say the same.
struct RowHeader {
  bool operator==(const RowHeader&) const = default;

  Xid xmin = 0;
  Xid xmax = 0;
  uint16_t flags = 0;
};

struct RowHeaders {
  std::vector<RowHeader> rows;
  WalLocation last_change = 0;
};

bool IsInUse(Entry entry, const SlruBounds& of) {
  return static_cast<Entry>(entry - of.oldest_in_use) <
         static_cast<Entry>(of.next - of.oldest_in_use);
}

}  // namespace

WalLocation ChangedAt(ByteView page) {
  return WalLocation{GetAt<uint32_t>(page, 0)} << 32 | GetAt<uint32_t>(page, 4);
}

// The server does not look beyond a failed insert, and takes a lock from before its start to have
// ended.
std::optional<Entry> MultixactToRead(const HeapRow& row, const Bounds& bounds) {
  if (row.InsertIsKnownToHaveFailed() || (row.flags & HeapRow::kXmaxInvalid) != 0) return {};
  return bounds.LocksLast() || !row.OnlyLocked() ? row.Multixact() : std::nullopt;
}

RowEvidence::RowEvidence(const Bounds& bounds, bool keeps_uses, Scratch& scratch)
    : bounds_(bounds),
      keeps_uses_(keeps_uses),
      used_xact_pages_(~Xid{0} / kXidsOnAPage + 1),
      used_offset_pages_(~Entry{0} / EntriesPerPage(offsets_slru_) + 1),
      xids_(scratch),
      multixacts_(scratch) {}

bool RowEvidence::ShowsUse(PageId page) const {
  const size_t number = page.segment.number * kPagesPerSegment + page.page;
  if (page.segment.slru == Slru::kXact) return used_xact_pages_.at(number);
  return IsOffsets(page.segment.slru) && used_offset_pages_.at(number);
}

[[gnu::always_inline]] inline void RowEvidence::Take(const HeapRow& row, const Table& table,
                                                     const RecentWal& recent, Spans& spans) {
  // An unlogged table can have a hint for a commit that a crash then lost.
  const bool is_witness = table.IsListed() && table.logged && recent.complete;
  const auto use_of = [&](Hint hint) -> uint8_t {
    return table.IsListed() ? 1 << static_cast<int>(hint) : kMayBeLookedUp;
  };
  const auto take = [&](Mention xid, uint8_t wanted) {
    if (keeps_uses_) MarkXid(xid.entry, use_of(xid.hint) & wanted);
    if (xid.hint == Hint::kCommitted && !used_xact_pages_[xid.entry / kXidsOnAPage] && is_witness &&
        IsInUse(xid.entry, xact_) && !recent.outcomes.committed.Contains(xid.entry)) {
      used_xact_pages_[xid.entry / kXidsOnAPage] = true;
    }
  };
  if (const std::optional<Mention> inserter = row.Inserter()) {
    spans.xids.Add(Distance(xact_.next, row.xmin));
    take(*inserter, ~0);
  }
  if (row.xmax == 0) return;
  const uint8_t wanted = row.InsertIsKnownToHaveFailed() ? ~kNeeded : ~0;
  if (!row.Multixact()) {
    spans.xids.Add(Distance(xact_.next, row.xmax));
    if (const std::optional<Mention> deleter = row.Deleter()) take(*deleter, wanted);
    return;
  }
  spans.multixacts.Add(Distance(offsets_.next, row.xmax));
  const size_t page = row.xmax / EntriesPerPage(offsets_slru_);
  if (!used_offset_pages_[page] && is_witness && IsInUse(row.xmax, offsets_) &&
      !recent.multixacts.Contains(row.xmax)) {
    used_offset_pages_[page] = true;
  }
  const std::optional<Mention> updating = row.UpdatingMultixact();
  if (keeps_uses_ && (updating || MultixactToRead(row, bounds_))) {
    multixacts_.At(row.xmax) |= use_of(updating ? updating->hint : Hint::kNone) & wanted;
  }
}

bool RowEvidence::Read(Tables& tables, const RecentWal& recent,
                       const std::function<bool()>& has_enough) {
  const auto digest = [](ByteView page, RowHeaders& of) {
    of.last_change = std::max(of.last_change, ChangedAt(page));
    RowHeader last = of.rows.empty() ? RowHeader() : of.rows.back();
    return HeapPage(page).ForEachRow([&](const HeapRow& row) {
      const RowHeader header{row.xmin, row.xmax, row.flags};
      if (std::exchange(last, header) != header) of.rows.push_back(header);
    });
  };
  Spans spans;
  const auto take = [&](const Table& table, const RowHeaders& of, bool is_last) {
    spans.last_change = std::max(spans.last_change, of.last_change);
    for (const auto& [xmin, xmax, flags] : of.rows) Take({xmin, xmax, flags}, table, recent, spans);
    if (is_last) spans_.push_back(std::exchange(spans, {}));
  };
  return tables.DigestAll<RowHeaders>(spans_.size(), digest, take, has_enough);
}

}  // namespace clogfs
