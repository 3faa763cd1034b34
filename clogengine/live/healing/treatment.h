// What a caller tells the healing of one segment or of all, and what it hears back.

#pragma once

#include <chrono>
#include <map>
#include <optional>

#include "clogengine/rules/witness.h"

namespace clogfs {

inline PagesBySegment Union(PagesBySegment all, const PagesBySegment& more) {
  for (const auto& [segment, pages] : more) all[segment] |= pages;
  return all;
}

// When a difference is found. The first and the last come while a restore may be half done.
enum class Occasion {
  kMount,        // Heals, but writes no commit that only the WAL vouches for.
  kServerStart,  // The files are final now.
  kServerRuns,
  kIdle,  // Heals only a file that no process has written.
};

struct Treatment {
  Occasion occasion = Occasion::kIdle;
  const Witness* witness = nullptr;  // Null under a running server.
  // To be written again even if they read right, in case an error in syncing them died with the
  // last daemon.
  PageSet unsettled;
  bool unsettled_are_in_flight = false;  // No other process can have had a say in them.
};

// The pages that still differ afterwards.
struct Remainder {
  PageSet disputed;
  PageSet wrong;
  PageSet passable;  // The native page will do.
};

// A pass over the whole copy.
struct Round {
  Occasion occasion = Occasion::kIdle;
  bool reads_everything = false;  // And not only the files that a process has written.
  // For recovery: the log's pages behind this position are written again.
  std::optional<LogPosition> settled;
  bool takes_over = false;
  std::chrono::system_clock::time_point changed_since;  // Older files are left out.
};

struct RoundResult {
  CopyCheck check;  // If it is against the copy, nothing was changed.
  PagesBySegment disputed;
  PagesBySegment wrong;
  bool failed = false;  // Some segment could not be looked at or written.
};

}  // namespace clogfs
