// The files that histories work on, and what they write into them. Every sector that is ever
// written is filled with a number of its own, its stamp, so any sector found later tells which
// write it is. The stamps are text, which no server writes, so the copy always wins over them.
// tests/sim/ledger.h has pages that could be right.

#pragma once

#include <array>
#include <span>
#include <string>

#include "clogengine/live/healing/start_gate.h"
#include "clogengine/pg/segment.h"
#include "tests/sim/cached_file.h"

namespace clogfs::sim {

using Stamp = uint32_t;
inline constexpr Stamp kZeros = 0;  // Also past a file's end, which PostgreSQL may read as zeros.
inline constexpr Stamp kGarbage = ~Stamp{0};

inline constexpr size_t kSectorsPerPage = kPageBytes / kSectorBytes;
using PageStamps = std::array<Stamp, kSectorsPerPage>;

Bytes SectorsWith(std::span<const Stamp> stamps);
PageStamps StampsOf(ByteView page);
std::string Describe(const PageStamps& stamps);

// The real gate, but for one case. Against what is left of a half-deleted state, a later stamp
// looks like damage, where a server's later page would only have more entries. So the gate is not
// told of such pages. The damage trials, whose pages are a server's, have that case.
Inspector ForStamps(Inspector real);

struct SimFileName {
  Slru slru;
  const char* name;

  std::string Path() const;
  std::optional<SegmentId> Segment() const { return ParseSegmentName(slru, name); }
};

// An index into kFiles. Only kRenamedFile and kRenameTarget are ever renamed, to each other.
using FileIndex = size_t;
inline constexpr FileIndex kXactFile = 0;
inline constexpr FileIndex kRenamedFile = 1;
inline constexpr FileIndex kRenameTarget = 2;
inline constexpr FileIndex kCommitTsFile = 3;
inline constexpr FileIndex kMembersFile = 4;
inline constexpr FileIndex kOtherFile = 5;
inline constexpr std::array<SimFileName, 6> kFiles = {{{Slru::kXact, "0000"},
                                                       {Slru::kXact, "0001"},
                                                       {Slru::kXact, "0002"},
                                                       {Slru::kCommitTs, "0000"},
                                                       {Slru::kMembers, "14078"},
                                                       {Slru::kOffsets, "notes"}}};
inline constexpr PageNumber kPagesPerFile = 4;

constexpr FileIndex RenamePartner(FileIndex file) {
  return file == kRenamedFile ? kRenameTarget : kRenamedFile;
}

// The content of each of kFiles. A missing file is empty.
using FileContents = std::array<Bytes, kFiles.size()>;

}  // namespace clogfs::sim
