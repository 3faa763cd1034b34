// Which transactions, multixacts or members the pages of each SLRU hold. They are numbered modulo
// 2^32, except for the members of 19 and later, which have 64 bits.

#pragma once

#include <array>

#include "clogengine/pg/control_file.h"
#include "clogengine/pg/segment.h"

namespace clogfs {

// An XID or a multixact.
using Entry = uint32_t;
// An entry of any SLRU. Arithmetic on it does not wrap where the SLRU does, so compare it only
// through the functions that take the SLRU. Those accept a number that has run over either end.
using WideEntry = uint64_t;

inline constexpr Xid kFirstNormalXid = 3;

// The counter skips 0.
constexpr Entry MultixactAfter(Entry multixact) {
  return multixact == ~Entry{0} ? 1 : multixact + 1;
}
constexpr Entry MultixactBefore(Entry multixact) {
  return multixact == 1 ? ~Entry{0} : multixact - 1;
}

// The shorter way round the circle of 2^32 numbers. Exact opposites each precede the other.
constexpr int32_t Distance(Entry from, Entry to) { return static_cast<int32_t>(to - from); }
constexpr bool Precedes(Entry one, Entry other) { return Distance(other, one) < 0; }
constexpr bool Follows(Entry one, Entry other) { return Distance(other, one) > 0; }

constexpr WideEntry LastEntry(Slru slru) {
  return slru == Slru::kWideMembers ? ~WideEntry{0} : ~Entry{0};
}
constexpr WideEntry Wrapped(Slru slru, WideEntry entry) { return entry & LastEntry(slru); }

// Going forwards only.
constexpr uint64_t Steps(Slru slru, WideEntry from, WideEntry to) {
  return Wrapped(slru, to - from);
}
constexpr int64_t Distance(Slru slru, WideEntry from, WideEntry to) {
  return slru == Slru::kWideMembers ? static_cast<int64_t>(to - from)
                                    : static_cast<int32_t>(to - from);
}
constexpr bool Precedes(Slru slru, WideEntry one, WideEntry other) {
  return Distance(slru, other, one) < 0;
}
constexpr bool Follows(Slru slru, WideEntry one, WideEntry other) {
  return Distance(slru, other, one) > 0;
}

// Both ends count.
struct EntryRange {
  WideEntry first = 0;
  WideEntry last = 0;
};

// Where a multixact's members begin and end, by its own offset and the next one's.
struct MemberRange {
  // Far more than any one multixact has.
  static constexpr Entry kMostMembers = 1 << 20;

  // 0 unless the two offsets can be right.
  uint64_t Size() const {
    const uint64_t size = Steps(slru, begin, end);
    return begin != 0 && end != 0 && size <= kMostMembers ? size : 0;
  }
  WideEntry At(uint64_t index) const { return Wrapped(slru, begin + index); }

  Slru slru = Slru::kMembers;
  WideEntry begin = 0;
  WideEntry end = 0;
};

constexpr uint32_t EntriesPerPage(Slru slru) {
  constexpr std::array<uint32_t, 6> kEntries = {32768, 819, 2048, 1636, 1024, 1636};
  return kEntries.at(static_cast<size_t>(slru));
}

// The counter whose next value goes into this SLRU.
constexpr WideEntry NextEntry(const ControlFile& control, Slru slru) {
  if (IsOffsets(slru)) return control.next_multixact;
  return IsMembers(slru) ? control.next_member : control.next_xid;
}

// Whether the entry was surely filled in when the checkpoint began, so that its files have it.
constexpr bool HadEnded(const ControlFile& checkpoint, Slru slru, WideEntry entry) {
  if (HoldsXids(slru)) {
    return checkpoint.EndedBefore() != 0 && Precedes(entry, checkpoint.EndedBefore());
  }
  // A multixact is recorded a moment after it is handed out.
  const Entry under_way = checkpoint.state == ClusterState::kShutDown ? 0 : 2048;
  return Precedes(slru, entry, NextEntry(checkpoint, slru) - under_way);
}

// In the singular, for messages.
constexpr std::string_view EntryNoun(Slru slru) {
  return IsOffsets(slru) ? "multixact" : IsMembers(slru) ? "member" : "XID";
}

constexpr PageId PageHolding(Slru slru, WideEntry entry) {
  const uint64_t page = Wrapped(slru, entry) / EntriesPerPage(slru);
  return {{slru, page / kPagesPerSegment}, static_cast<PageNumber>(page % kPagesPerSegment)};
}

constexpr size_t BytesPerOffset(Slru offsets) { return kPageBytes / EntriesPerPage(offsets); }

// Where a multixact's offset lies within its segment.
constexpr uint64_t ByteOfOffset(Slru offsets, Entry multixact) {
  return uint64_t{multixact} * BytesPerOffset(offsets) % kSegmentBytes;
}

// The numbers may run out partway through the last segment.
constexpr EntryRange EntriesOf(SegmentId segment, PageNumber first_page = 0,
                               PageNumber last_page = kPagesPerSegment - 1) {
  const uint64_t per_page = EntriesPerPage(segment.slru);
  const WideEntry end = LastEntry(segment.slru);
  const uint64_t first = segment.number * kPagesPerSegment + first_page;
  const uint64_t last = segment.number * kPagesPerSegment + last_page;
  return {first > end / per_page ? end : first * per_page,
          last >= end / per_page ? end : (last + 1) * per_page - 1};
}

constexpr EntryRange EntriesOn(PageId page) {
  return EntriesOf(page.segment, page.page, page.page);
}

}  // namespace clogfs
