// Which transactions, multixacts or members the pages of each SLRU hold. All of them are numbered
// modulo 2^32.

#pragma once

#include <array>

#include "clogengine/pg/control_file.h"
#include "clogengine/pg/segment.h"

namespace clogfs {

using Entry = uint32_t;

// The shorter way round the circle of 2^32 numbers. Exact opposites each precede the other.
constexpr int32_t Distance(Entry from, Entry to) { return static_cast<int32_t>(to - from); }
constexpr bool Precedes(Entry one, Entry other) { return Distance(other, one) < 0; }
constexpr bool Follows(Entry one, Entry other) { return Distance(other, one) > 0; }

// Both ends count.
struct EntryRange {
  Entry first = 0;
  Entry last = 0;
};

constexpr uint32_t EntriesPerPage(Slru slru) {
  constexpr std::array<uint32_t, 4> kEntries = {32768, 819, 2048, 1636};
  return kEntries.at(static_cast<size_t>(slru));
}

// The counter whose next value goes into this SLRU.
constexpr Entry NextEntry(const ControlFile& control, Slru slru) {
  if (slru == Slru::kOffsets) return control.next_multixact;
  return slru == Slru::kMembers ? control.next_member : control.next_xid;
}

// In the singular, for messages.
constexpr std::string_view EntryNoun(Slru slru) {
  return slru == Slru::kOffsets ? "multixact" : slru == Slru::kMembers ? "member" : "XID";
}

constexpr PageId PageHolding(Slru slru, Entry entry) {
  const uint32_t page = entry / EntriesPerPage(slru);
  return {{slru, page / kPagesPerSegment}, page % kPagesPerSegment};
}

// Where a multixact's offset lies within its segment.
constexpr uint64_t ByteOfOffset(Entry multixact) {
  return uint64_t{multixact} * sizeof(Entry) % kSegmentBytes;
}

// The numbers run out partway through the last segment of two of the SLRUs.
constexpr EntryRange EntriesOf(SegmentId segment, PageNumber first_page = 0,
                               PageNumber last_page = kPagesPerSegment - 1) {
  const auto start_of = [&](uint64_t page) {
    return (uint64_t{segment.number} * kPagesPerSegment + page) * EntriesPerPage(segment.slru);
  };
  const auto capped = [](uint64_t entry) -> Entry { return std::min<uint64_t>(entry, ~Entry{0}); };
  return {capped(start_of(first_page)), capped(start_of(uint64_t{last_page} + 1) - 1)};
}

}  // namespace clogfs
