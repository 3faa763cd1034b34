// Reading and writing one entry in the content of a segment, for any of the SLRUs.

#pragma once

#include "clogengine/pg/entries.h"

namespace clogfs {

// All zeros in an entry that was never filled in.
struct EntryValue {
  uint64_t main = 0;   // A status, a commit time, an offset or a member's XID.
  uint16_t extra = 0;  // A commit's replication origin, or a member's lock mode.

  bool Empty() const { return main == 0; }
  bool operator==(const EntryValue&) const = default;
};

inline constexpr EntryValue kCommittedValue{1};
inline constexpr EntryValue kAbortedValue{2};
inline constexpr EntryValue kSubCommittedValue{3};

// The modes before this one only lock the row.
inline constexpr uint16_t kFirstUpdatingMode = 4;

constexpr uint32_t EntriesPerSegment(Slru slru) { return EntriesPerPage(slru) * kPagesPerSegment; }

// `index` counts from the start of `pages`. An entry that they do not wholly hold is empty.
EntryValue GetEntry(Slru slru, ByteView pages, uint32_t index);
// `pages` must hold it.
void PutEntry(Slru slru, Bytes& pages, uint32_t index, EntryValue value);

}  // namespace clogfs
