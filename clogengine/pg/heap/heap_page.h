// The rows on a page of a table. Their headers need no schema, and are the same in every version.

#pragma once

#include <cstring>
#include <optional>
#include <vector>

#include "clogengine/pg/entries.h"

namespace clogfs {

// A ctid.
struct RowPlace {
  uint32_t block = 0;
  uint16_t item = 0;  // From 1.

  auto operator<=>(const RowPlace&) const = default;
};

// What a row remembers of a transaction's outcome, so that the server need not look it up.
enum class Hint : uint8_t { kNone, kCommitted, kAborted };

struct Mention {
  Entry entry = 0;
  Hint hint = Hint::kNone;
};

struct HeapRow {
  enum Flag : uint16_t {
    kHasNulls = 0x0001,
    kHasOid = 0x0008,
    kXmaxSharesKey = 0x0010,
    kXmaxExcludes = 0x0040,
    kXmaxOnlyLocks = 0x0080,
    kXminCommitted = 0x0100,
    kXminInvalid = 0x0200,
    kXmaxCommitted = 0x0400,
    kXmaxInvalid = 0x0800,
    kXmaxIsMultixact = 0x1000,
    kMadeByUpdate = 0x2000,
    kMovedByOldVacuum = 0xC000,  // The hints are then about another transaction.
  };
  static constexpr size_t kXmaxAt = 4;
  static constexpr size_t kChainFlagsAt = 18;  // t_infomask2.
  static constexpr uint16_t kKeysOrHotUpdated = 0x6000;
  static constexpr size_t kFlagsAt = 20;
  static constexpr size_t kFixedBytes = 23;

  Xid xmin = 0;
  Xid xmax = 0;
  uint16_t flags = 0;  // t_infomask.
  uint16_t item = 0;
  uint32_t oid = 0;  // Up to 11, a catalog's rows have it in their headers.
  ByteView header;
  ByteView columns;

  // By its hint bits alone.
  bool InsertIsKnownToHaveFailed() const {
    return (flags & (kXminCommitted | kXminInvalid)) == kXminInvalid;
  }

  bool MayBeDeleted() const;
  std::optional<Entry> Multixact() const;

  // A frozen row's xmin may be of any epoch, and does not count.
  std::optional<Mention> Inserter() const {
    constexpr uint16_t kFrozen = kXminCommitted | kXminInvalid;
    if (xmin < 3 || (flags & kFrozen) == kFrozen || (flags & kMovedByOldVacuum) != 0) return {};
    return Mention{xmin, static_cast<Hint>(flags >> 8 & 3)};
  }
  // Whoever deleted or updated it. The outcome of one that only locked it makes no difference.
  std::optional<Mention> Deleter() const {
    if (xmax < 3 || (flags & kXmaxIsMultixact) != 0 || OnlyLocked()) return {};
    return Mention{xmax, XmaxHint()};
  }
  // The same, if others had locks meanwhile. It is never hinted as committed.
  std::optional<Mention> UpdatingMultixact() const {
    if (xmax == 0 || (flags & kXmaxIsMultixact) == 0 || OnlyLocked()) return {};
    return Mention{xmax, (flags & kXmaxInvalid) != 0 ? Hint::kAborted : Hint::kNone};
  }
  // Before 9.3, a lock was marked otherwise.
  bool OnlyLocked() const {
    return (flags & kXmaxOnlyLocks) != 0 ||
           (flags & (kXmaxIsMultixact | kXmaxSharesKey | kXmaxExcludes)) == kXmaxExcludes;
  }

  // Its newer version, or its own place. One that moved to another partition leads nowhere.
  RowPlace Successor() const;
  // No index points at it, so it is found only through the older versions on its page.
  bool IsHeapOnly() const;
  bool HasHeapOnlySuccessor() const;

 private:
  Hint XmaxHint() const {
    if ((flags & kXmaxInvalid) != 0) return Hint::kAborted;
    return (flags & kXmaxCommitted) != 0 ? Hint::kCommitted : Hint::kNone;
  }
};

enum class PageKind { kNew, kHeap, kOther, kDamaged };

// By its header alone.
PageKind KindOfPage(ByteView page);

// The line pointers of a table's page. Any other page has none. Rows point into the page.
class HeapPage {
 public:
  static constexpr size_t kHeaderBytes = 24;
  static constexpr size_t kFlagsAt = 10;
  static constexpr uint16_t kAllVisible = 0x0004;

  explicit HeapPage(ByteView page);

  uint16_t items() const { return items_; }

  // Where it leads, if pruning has left it as the start of a chain. Else 0.
  uint16_t RedirectOf(uint16_t item) const {
    return (Pointer(item) >> 15 & 3) == 2 ? Pointer(item) & 0x7FFF : 0;
  }

  // A page that is read while the server writes it can be torn. The header's length follows from
  // its other fields, which tells a row from whatever else a pointer then leads to.
  [[gnu::always_inline]] std::optional<HeapRow> Row(uint16_t item) const {
    const uint32_t pointer = Pointer(item);
    const size_t start = pointer & 0x7FFF;
    const size_t length = pointer >> 17;
    if ((pointer >> 15 & 3) != 1 || start < rows_start_ || start + length > kPageBytes ||
        length <= HeapRow::kFixedBytes) {
      return std::nullopt;
    }
    const auto flags = Load<uint16_t>(start + HeapRow::kFlagsAt);
    const size_t columns = Load<uint16_t>(start + 18) & 0x07FF;
    const size_t bitmap = (flags & HeapRow::kHasNulls) != 0 ? (columns + 7) / 8 : 0;
    const size_t oid = (flags & HeapRow::kHasOid) != 0 ? sizeof(uint32_t) : 0;
    const size_t header = (HeapRow::kFixedBytes + bitmap + oid + 7) / 8 * 8;
    if (Load<uint8_t>(start + 22) != header || header > length) return std::nullopt;
    return HeapRow{Load<Xid>(start),
                   Load<Xid>(start + 4),
                   flags,
                   item,
                   oid != 0 ? Load<uint32_t>(start + header - oid) : 0,
                   {page_.data() + start, header},
                   {page_.data() + start + header, length - header}};
  }

  // False if a pointer that is in use leads to no row, as on a torn page.
  template <typename Take>
  bool ForEachRow(const Take& take) const {
    bool is_whole = true;
    for (uint16_t item = 1; item <= items_; ++item) {
      if (const std::optional<HeapRow> row = Row(item)) {
        take(*row);
      } else if ((Pointer(item) >> 15 & 3) == 1) {
        is_whole = false;
      }
    }
    return is_whole;
  }

 private:
  template <typename Integer>
  Integer Load(size_t at) const {
    Integer value{};
    std::memcpy(&value, page_.data() + at, sizeof value);
    return value;
  }
  uint32_t Pointer(uint16_t item) const {
    return item == 0 || item > items_ ? 0 : Load<uint32_t>(kHeaderBytes + (item - 1) * size_t{4});
  }

  const ByteView page_;
  size_t rows_start_ = 0;
  uint16_t items_ = 0;
};

}  // namespace clogfs
