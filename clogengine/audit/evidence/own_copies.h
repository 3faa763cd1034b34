// Where repair can get a page from: the copy, old catalogs, and segments in the trash.
//
// A segment's name comes round again, so an old page may belong to other transactions altogether.
// Each source is therefore dated by a pg_control, and is passed over if the counters have since
// entered the page anew.

#pragma once

#include "clogengine/audit/cluster/survey.h"
#include "clogengine/host/store.h"

namespace clogfs {

// How far a page from a source can be trusted, from worst to best.
enum class Freshness {
  kUnusable,  // It is of another cluster, another turn of the counters or a discarded future.
  kStale,     // Entries have been handed out on it since, and it has zeros for them.
  kUnproven,  // Transactions that were in progress may have ended since.
  kCertain,   // It has the checksum that was recorded, and lineage is certain.
};

// For a page that was saved under the pg_control `then`.
Freshness FreshnessOf(PageId page, const ControlFile& then, const ControlFile& now);

struct Offer {
  std::string source;  // From the data directory.
  Freshness freshness = Freshness::kUnusable;
  Bytes image;
  // It and the native page each have something that the other lacks, or are of different timelines.
  bool conflicts = false;
  std::optional<ControlFile> saved_under;  // Empty if that is unknown, or the page is certain.
};

class Sources {
 public:
  // Opens everything for reading only.
  Sources(const ClusterView& view, StoreOpener open_store);
  ~Sources();

  // The best that there is. It is never a condemned page of the copy. `truncated` says that
  // the page is older than any that must exist.
  std::optional<Offer> Find(PageId page, bool truncated);
  // The best that fills in entries which the native page leaves open, whatever is recorded now.
  std::optional<Offer> FindFuller(PageId page, ByteView native);
  const StoreOpener& open_store() const { return open_store_; }
  // Whether a mount could take this content for damage, and heal it away.
  bool CopyContradicts(PageId page, ByteView image) const;

 private:
  struct Generation;

  bool IsCondemned(PageId page);
  std::optional<Offer> FindCertain(PageId page);
  std::optional<Offer> FindIn(Generation& generation, PageId page, bool truncated);
  std::optional<Bytes> ReadTrashed(const std::string& path, PageNumber page) const;

  const ClusterView& view_;
  const StoreOpener open_store_;
  bool certain_ = false;
  std::map<SegmentId, PageSet> condemned_;
  std::vector<Generation> generations_;  // Newest first. The first is the state's own.
};

}  // namespace clogfs
