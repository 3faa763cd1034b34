// What was seen, and what was not. No claim may go beyond it.

#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "clogengine/pg/wal/wal_walker.h"

namespace clogfs {

struct Unseen {
  enum Cause {
    // With any of these, a row may need any entry.
    kMissingTable,
    kUnreadableTable,
    kUncheckedTable,  // It need not be damaged: replay may mend it, or it is no heap.
    kOutOfTime,
    // These only leave less evidence.
    kFailedSource,
    kUnusedFile,
  };
  bool operator==(const Unseen&) const = default;

  Cause cause;
  std::string file;
  std::string message;
  std::optional<Cause> but_for_replay;  // What it would be, if replay could not explain it.
};

struct Coverage {
  static constexpr uint64_t kMostNamed = 50;  // For each cause.

  void Add(const Unseen& one) {
    if (std::ranges::count(unseen, one) == 0 && ++counts.at(one.cause) <= kMostNamed) {
      unseen.push_back(one);
    }
  }
  bool Has(Unseen::Cause cause) const { return counts.at(cause) > 0; }
  bool LacksAny(Unseen::Cause up_to) const {
    return std::any_of(counts.begin(), counts.begin() + up_to + 1, std::identity());
  }
  // Only then does the lack of a row that needs an entry prove anything.
  bool HasAllRows() const { return has_read_rows && !LacksAny(Unseen::kOutOfTime); }
  bool IsComplete() const { return !LacksAny(Unseen::kFailedSource); }

  std::vector<Unseen> unseen;
  std::array<uint64_t, Unseen::kUnusedFile + 1> counts{};

  uint64_t segments = 0;
  uint64_t pages = 0;
  uint64_t pages_verified = 0;
  std::string why_unverified;  // Empty if checksums were compared.

  bool has_read_rows = false;
  uint64_t tables = 0;  // That should exist, by the catalogs or because they have a file.
  uint64_t tables_read = 0;
  // A page that was never used looks like one that was wiped.
  std::vector<std::string> with_blank_pages;
  std::optional<WalChain> wal;      // Empty unless the entries were held against it.
  uint64_t unverified_entries = 0;  // Rows need them, and only their own file tells of them.
};

}  // namespace clogfs
