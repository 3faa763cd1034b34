// Deciding which pages of a segment clogfs's own copies put back. They give only whole pages that
// once existed. What they lack, or may have too old, is left to the rules for entries.

#pragma once

#include "clogengine/audit/judge/entry_rules.h"

namespace clogfs {

// What the rules for files, and the user, say of a segment.
struct Suspicion {
  PageSet damaged;
  PageSet blank;            // These are replaced only by something better.
  PageSet skipped;          // These may never have existed.
  bool is_named = false;    // The user takes the file for an old one.
  bool is_removed = false;  // VACUUM has removed it, and the user wants it back.
};

struct Restoration {
  PageSet pages;
  std::vector<std::string> sources;
  Freshness freshness = Freshness::kCertain;  // Of the worst page.
  bool contradicts_copy = false;
  PageSet withheld;     // The only copy of these is out of date.
  PageSet fuller;       // A copy has more on these, which did not seem damaged.
  PageSet conflicting;  // A copy has more on these, but may be of another history.
};

// Puts the pages into `of`, which comes with the native content, and says there what is left.
Restoration RestoreFromCopies(SegmentCase& of, const SegmentFacts& facts,
                              const Suspicion& suspicion, Evidence& evidence, bool allow_stale);

}  // namespace clogfs
