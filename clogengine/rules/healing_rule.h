// What to do about a native page that differs from the copy. Lineage is certain by now, but an
// identical pg_control does not prove that nobody has put a better file in place. So the copy wins
// only over what is provably wrong.

#pragma once

namespace clogfs {

enum class Remedy {
  kHeal,     // Write the copy's page.
  kMerge,    // Each side has a part of the truth. Give both the sum.
  kKeep,     // Record the native page in place of the copy's.
  kBlend,    // Take the native page, but for the entries that clogfs saw the server change.
  kDispute,  // Change neither, and refuse a start. An administrator decides.
  kGiveUp,   // The native page is wrong, and there is nothing to put in its place.
};

// A page is "found" as far as its bytes came from an adoption or a tool, and not from the server.
struct PageCase {
  // About the native page.
  bool broken = false;     // Missing, short, unreadable, all zeros, or not what a server writes.
  bool untouched = false;  // No process has written its file since clogfs saw that to be right.
  bool in_flight = false;  // The last worker was writing it.

  // About the copy.
  bool condemned = false;   // It was known to be damaged when it was recorded.
  bool no_image = false;    // Only its checksum survives.
  bool may_be_old = false;  // It comes from a damaged state, which may have lost a later record.

  // About the entries in which they differ.
  bool crash_explains = false;     // The WAL will replay them all.
  bool fills_blank = false;        // The copy was found as zeros, and this is no mere flipped bit.
  bool knows_more = false;         // The native page has one that the copy leaves open.
  bool in_found_part = false;      // The copy's word on one of them is only what it found.
  bool lacks_settled_one = false;  // It lacks or contradicts one that no replay brings.
  // Of what the server wrote, it is neither an earlier version nor a later one.
  bool never_written = false;
  // It lacks settled ones, and only by whole sectors of zeros, as when the power fails in healing.
  bool has_holes = false;
  // It may be a better version of what was found. With no server running, it must look like one.
  bool may_be_brought = false;
};

// The first row that fits decides.
constexpr Remedy RemedyFor(const PageCase& page) {
  // clang-format off
  if (page.in_flight && !page.no_image)          return Remedy::kHeal;
  if (page.may_be_old && page.lacks_settled_one) return Remedy::kGiveUp;
  if (page.may_be_old)                           return Remedy::kKeep;
  if (page.crash_explains)                       return Remedy::kMerge;
  if (page.condemned && page.broken)             return Remedy::kGiveUp;
  if (page.condemned && page.untouched)          return Remedy::kGiveUp;
  if (page.condemned)                            return Remedy::kKeep;
  if (page.no_image)                             return Remedy::kGiveUp;
  if (page.broken)                               return Remedy::kHeal;     // Damage.
  if (page.untouched)                            return Remedy::kHeal;     // The disk.
  if (page.has_holes)                            return Remedy::kHeal;     // A torn write.
  if (page.never_written)                        return Remedy::kHeal;     // Some other bytes.
  if (page.fills_blank)                          return Remedy::kKeep;     // The right file at last.
  if (page.may_be_brought)                       return Remedy::kBlend;
  if (page.knows_more || page.in_found_part)     return Remedy::kDispute;  // A better file, or a worse.
  return Remedy::kHeal;  // It lacks or contradicts only what clogfs saw the server write.
  // clang-format on
}

}  // namespace clogfs
