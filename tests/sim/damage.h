// What can happen to the native files, and to clogfs's own state, behind its back.

#pragma once

#include <optional>
#include <string_view>

#include "tests/sim/cluster.h"
#include "tests/sim/stamps.h"

namespace clogfs::sim {

enum class NativeDamage {
  kFlippedBit,
  kZeroedPage,
  kSwappedPages,
  kStalePage,
  kShortFile,
  // These take a file's name away.
  kMissingFile,
  kReplacedFile,
  kAllFilesMissing,
};

enum class CopyDamage {
  kCatalogPage,
  // After these the state as a whole may be of no use.
  kCatalogIndex,
  kStaleCatalog,
  kMissingCatalog,
  kLogBit,
  kZeroedLogBlock,
  kStaleLog,
  kShortLog,
  kMissingLog,
};

struct DamageKind {
  std::string_view name;
  std::optional<NativeDamage> native;
  std::optional<CopyDamage> copy;

  bool TakesAName() const { return native >= NativeDamage::kMissingFile; }
  bool MayRuinState() const { return copy >= CopyDamage::kCatalogIndex; }
  bool MayLoseRecords() const { return copy >= CopyDamage::kLogBit; }
  // An open store has its index, and the list of its files, in memory.
  bool NeedsClosedStore() const {
    return copy == CopyDamage::kCatalogIndex || copy == CopyDamage::kStaleCatalog;
  }
};

// Consecutive numbers go through all kinds.
DamageKind PickDamage(uint64_t number, Random& random);

struct PageAt {
  FileIndex file;
  PageNumber page;

  auto operator<=>(const PageAt&) const = default;
};

struct DamageSite {
  PageAt page;
  PageAt other_page;      // To swap with.
  const DiskImage& past;  // Where stale bytes come from.
};

// The damage is durable at once. It may happen to change nothing.
void Inflict(const DamageKind& kind, const DamageSite& site, Cluster& cluster, Random& random);

}  // namespace clogfs::sim
