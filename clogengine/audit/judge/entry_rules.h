// Works out what each entry of one segment should be. The first source that speaks decides:
//
// 1. The WAL.
// 2. A backup of this cluster's past. A page of it that the WAL refutes is passed over.
// 3. A row's hint that its transaction committed, unless some such hint in the segment is refuted.
//    A hint that it aborted proves nothing, since a page of zeros makes the server set one too.
// 4. The page itself, unless it is lost or has been refuted in more than one place. Where the file
//    is an old one, its empty entries say nothing.
// 5. With consent, a source that nothing ties to this cluster's history.
//
// Anything else is unknown, and is left empty.

#pragma once

#include <map>

#include "clogengine/audit/evidence/evidence.h"
#include "clogengine/audit/trouble.h"

namespace clogfs {

struct SegmentCase {
  SegmentId segment;
  Bytes content;
  PageSet in_use;          // The pages to look at.
  uint32_t live_from = 0;  // The place in it of the oldest entry in use. It may be past the end.
  Trouble trouble;
  PageSet readable;  // The pages of the file itself, which a server may have read.
};

// A source, or one of these.
using Basis = uint8_t;
inline constexpr Basis kAsInTheFile = 253;
inline constexpr Basis kUnknownBasis = 254;
inline constexpr Basis kNotInUse = 255;

struct Disagreement {
  SegmentId segment;
  Basis overruled = kAsInTheFile;
  Basis by = kAsInTheFile;
  uint64_t entries = 0;
  WideEntry first = 0;
};

struct Rebuilt {
  Bytes content;
  std::vector<Basis> bases;  // For each entry, up to the end of the last page in use.
  PageSet stale;             // These lack entries that they must have.
  PageSet contradicted;      // These have entries that are wrong.
  PageSet rewritten;         // Those, the lost ones, and any other that may be old.
  std::vector<Disagreement> disagreements;
  std::map<SourceId, uint64_t> withheld;  // The unknown entries that unproven sources have.
};

Rebuilt Rebuild(const SegmentCase& of, const Evidence& evidence);

}  // namespace clogfs
