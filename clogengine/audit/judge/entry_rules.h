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
// Anything else is unknown, and is left empty. So is an outcome of a transaction that the WAL
// leaves open: a flipped bit and a lost end of the WAL look alike.

#pragma once

#include "clogengine/audit/evidence/evidence.h"

namespace clogfs {

// A segment, and what is known of it before its entries are looked at.
struct SegmentCase {
  SegmentId segment;
  Bytes content;             // As clogfs's own copies would leave it.
  PageSet in_use;            // The pages to look at.
  uint32_t live_from = 0;    // The place in it of the oldest entry in use. It may be past the end.
  PageSet lost;              // What the file has of these is worthless.
  PageSet suspected;         // These may be old.
  PageSet vouched;           // clogfs's own copy has these as they are.
  PageSet taken_on_trust;    // From a copy that may be out of date, at the user's word.
  PageSet fuller_in_a_copy;  // A copy that may be of a discarded future has more entries.
  PageSet empty;             // Blank or skipped, and nothing shows that they were in use.
  PageSet readable;          // The pages of the file itself, which a server may have read.
};

// A source, or one of these.
using Basis = uint8_t;
inline constexpr Basis kAsInTheFile = 252;
inline constexpr Basis kUnknownBasis = 253;
inline constexpr Basis kDoubtedBasis = 254;  // Unknown too, and replay may bring rows that need it.
inline constexpr Basis kUnusedBasis = 255;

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
  PageSet doubted_outcomes;
  PageSet doubted_zeros;  // Empty ones on which rows look for outcomes.
  PageSet silent;         // Rows look for outcomes that these lack, and nothing confirms that.
  PageSet unsure;         // These lack entries that a server may have left out.
  PageSet rewritten;      // All but those last two, the lost ones, and any other that may be old.
  std::vector<Disagreement> disagreements;
  std::map<SourceId, uint64_t> withheld;  // The unknown entries that unproven sources have.
};

Rebuilt Rebuild(const SegmentCase& of, const Bounds& bounds, Evidence& evidence,
                bool uses_unproven);

}  // namespace clogfs
