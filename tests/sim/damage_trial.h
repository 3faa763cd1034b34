// One damage to a protected cluster, and what the engine makes of it. The seed chooses the
// cluster's past, the damage, what is mounted and running at the time, and who comes across it
// first.

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string_view>

namespace clogfs::sim {

enum class Verdict {
  kHealed,   // The native files are right again.
  kMended,   // The copy is right again.
  kAdopted,  // The state was given up, and the native files, which were right, left alone.
  kRefused,  // Neither side has a page, and reading it gives EIO.
  kNamed,    // The native page could be right, or cannot be healed. No server starts on it.
  // The page differs only as a crash or a lost record could leave it. After replay it lacks
  // nothing.
  kUndecidable,
  kUnprotected,  // Neither a checksum nor a copy of the damaged page survives.
};
inline constexpr std::array kVerdictNames = {"healed", "mended",      "adopted",    "refused",
                                             "named",  "undecidable", "unprotected"};

using VerdictCounts = std::array<uint64_t, kVerdictNames.size()>;

struct DamageTally {
  std::map<std::string_view, VerdictCounts> by_kind;
  std::map<std::string_view, VerdictCounts> by_situation;
};

// Throws a Violation.
void RunDamageTrial(uint64_t seed, DamageTally& tally);

}  // namespace clogfs::sim
