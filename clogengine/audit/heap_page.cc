#include "clogengine/audit/heap_page.h"

#include "clogengine/base/encoding.h"

namespace clogfs {
namespace {

constexpr size_t kHeapPageHeaderBytes = 24;
constexpr size_t kRowHeaderBytes = 23;
constexpr uint16_t kSizeAndLayout = kPageBytes | 4;

enum RowFlag : uint16_t {
  kHasNulls = 0x0001,
  kHasOid = 0x0008,
  kXmaxOnlyLocks = 0x0080,
  kXminCommitted = 0x0100,
  kXminInvalid = 0x0200,
  kXmaxCommitted = 0x0400,
  kXmaxInvalid = 0x0800,
  kXmaxIsMultixact = 0x1000,
  kMovedByOldVacuum = 0xC000,  // The hints are then about another transaction.
};

// A page that is read while the server writes it can be torn. The header's length follows from
// its other fields, which tells a row from whatever else a pointer then leads to.
std::optional<HeapRow> ParseRow(ByteView bytes) {
  if (bytes.size() <= kRowHeaderBytes) return std::nullopt;
  HeapRow row{GetAt<Xid>(bytes, 0), GetAt<Xid>(bytes, 4), GetAt<uint16_t>(bytes, 20)};
  const size_t columns = GetAt<uint16_t>(bytes, 18) & 0x07FF;
  const size_t bitmap = (row.flags & kHasNulls) != 0 ? (columns + 7) / 8 : 0;
  const size_t oid = (row.flags & kHasOid) != 0 ? sizeof row.oid : 0;
  const size_t header = (kRowHeaderBytes + bitmap + oid + 7) / 8 * 8;
  if (GetAt<uint8_t>(bytes, 22) != header || header > bytes.size()) return std::nullopt;
  if (oid != 0) row.oid = GetAt<uint32_t>(bytes, header - oid);
  row.columns = bytes.substr(header);
  return row;
}

}  // namespace

bool HeapRow::InsertIsKnownToStand() const { return (flags & kXminCommitted) != 0; }

bool HeapRow::InsertIsKnownToHaveFailed() const {
  return (flags & (kXminCommitted | kXminInvalid)) == kXminInvalid;
}

std::optional<Xid> HeapRow::CommittedInserter() const {
  if ((flags & (kXminCommitted | kXminInvalid | kMovedByOldVacuum)) != kXminCommitted) return {};
  return xmin;
}

std::optional<Xid> HeapRow::CommittedDeleter() const {
  if (!MayBeDeleted() || (flags & (kXmaxCommitted | kXmaxIsMultixact)) != kXmaxCommitted) return {};
  return xmax;
}

bool HeapRow::MayBeDeleted() const {
  return xmax != 0 && (flags & (kXmaxInvalid | kXmaxOnlyLocks)) == 0;
}

std::optional<Entry> HeapRow::Multixact() const {
  if ((flags & kXmaxIsMultixact) == 0 || xmax == 0) return std::nullopt;
  return xmax;
}

std::vector<HeapRow> RowsOf(ByteView page) {
  if (page.size() != kPageBytes) return {};
  const size_t pointers_end = GetAt<uint16_t>(page, 12);
  const size_t rows_start = GetAt<uint16_t>(page, 14);
  // Every kind of index keeps some room for itself at the end.
  if (GetAt<uint16_t>(page, 16) != kPageBytes || GetAt<uint16_t>(page, 18) != kSizeAndLayout ||
      pointers_end > rows_start || rows_start > kPageBytes) {
    return {};
  }
  std::vector<HeapRow> rows;
  for (size_t at = kHeapPageHeaderBytes; at + 4 <= pointers_end; at += 4) {
    const auto pointer = GetAt<uint32_t>(page, at);
    const size_t start = pointer & 0x7FFF;
    const size_t length = pointer >> 17;
    const bool in_use = (pointer >> 15 & 3) == 1;
    if (!in_use || start < rows_start || start + length > kPageBytes) continue;
    if (const std::optional<HeapRow> row = ParseRow(page.substr(start, length))) {
      rows.push_back(*row);
    }
  }
  return rows;
}

}  // namespace clogfs
