// What clogfs itself has kept of a page: in the copy, old catalogs, and segments in the trash.
//
// A segment's name comes round again, so an old page may belong to other transactions altogether.
// Each source is therefore dated by a pg_control, and is passed over if the counters have since
// entered the page anew.

#pragma once

#include "clogengine/audit/cluster/bounds.h"

namespace clogfs {

// How far a page from a source can be trusted, from worst to best.
enum class Freshness {
  kUnusable,  // It is of another cluster, another turn of the counters or a discarded future.
  kStale,     // It has zeros for entries handed out since, or a wraparound cannot be ruled out.
  kUnproven,  // Transactions that were in progress may have ended since.
  kCertain,   // It has the checksum that was recorded, and lineage is certain.
};

// For a page that was saved under the pg_control `then`. `last_reset` is where pg_resetwal ran.
Freshness FreshnessOf(PageId page, const ControlFile& then, const ControlFile& now,
                      WalLocation last_reset = 0);

struct CopiedPage {
  std::string source;  // From the data directory.
  Freshness freshness = Freshness::kUnusable;
  Bytes image;
  // It and the native page each have something that the other lacks, or are of different timelines.
  bool conflicts = false;
  std::optional<ControlFile> saved_under;  // Empty if that is unknown, or the page is certain.
  bool contradicts_copy = false;           // A mount could take it for damage, and heal it away.
};

class OwnCopies {
 public:
  // Opens everything for reading only.
  OwnCopies(const ClusterView& view, const Bounds& bounds, WalWalker& wal);
  ~OwnCopies();

  // The best that there is. It is never a condemned page of the copy. `truncated` says that
  // the page is older than any that must exist.
  std::optional<CopiedPage> Find(PageId page, bool truncated);
  // The best that fills in entries which the native page leaves open, whatever is recorded now.
  std::optional<CopiedPage> FindFuller(PageId page, ByteView native);
  // Whether one shows that the file must have had the page, or if that is there, an entry on it.
  bool ShowsUse(PageId page, bool is_present);

 private:
  struct Generation;

  void Open(Generation& generation);
  bool IsCondemned(PageId page);
  std::optional<CopiedPage> FindCertain(PageId page);
  std::optional<CopiedPage> FindIn(Generation& generation, PageId page, bool truncated);

  const ClusterView& view_;
  const Bounds& bounds_;
  WalWalker& wal_;
  bool certain_ = false;
  PagesBySegment condemned_;
  std::vector<Generation> generations_;  // Newest first. The first is the state's own.
};

}  // namespace clogfs
