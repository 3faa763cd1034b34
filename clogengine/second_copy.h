// clogfs's own copy of the segments: the catalog, the intent log on top of it, and the cache.
//
// Invariants:
// - Every recorded page's current image is in the cache or in the catalog.
// - The catalog is always the result of some prefix of the log, and of synced records only.
// - Callers hold a segment's lock around anything that names that segment.

#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "clogengine/catalog.h"
#include "clogengine/intent_log.h"
#include "clogengine/page_cache.h"

namespace clogfs {

class SecondCopy {
 public:
  // Reads the catalog's index and the log's valid prefix. Writes nothing.
  SecondCopy(std::unique_ptr<Store> store, std::unique_ptr<File> log, uint64_t cache_bytes);

  // The pages that the replayed records changed since the last clean stop.
  const std::set<PageId>& unsettled_pages() const { return unsettled_pages_; }
  // Moves the replayed records into the catalog and starts a new epoch. Needed before Append.
  void StartEpoch();

  std::optional<SegmentSummary> Summary(SegmentId segment) const;
  std::vector<SegmentId> Segments() const;
  ControlRecord Control() const;

  SharedBytes CachedPage(PageId page);
  void CachePage(PageId page, SharedBytes image);
  // From the cache or the catalog. Null if the copy of this page is damaged.
  SharedBytes GoodPage(PageId page, const SegmentSummary& summary);

  // Recording takes two steps, so that the native write can come between them.
  LogPosition Append(const LogRecord& record) { return log_->Append(record); }
  void Publish(const LogRecord& record, LogPosition end);

  // Moves the synced records into the catalog, which frees log space and cache. One caller only.
  void Flush();
  void SetPaused(bool paused) { catalog_.SetPaused(paused); }

  // How full the log or the cache is of what only Flush can free, where 1 is completely.
  double Fill() const;
  const std::shared_ptr<IntentLog>& log() const { return log_; }

 private:
  void ApplyToCatalog(LogPosition end, Epoch epoch_after);

  Catalog catalog_;
  std::shared_ptr<IntentLog> log_;
  LogPosition replayed_end_ = 0;
  std::set<PageId> unsettled_pages_;

  mutable std::mutex mutex_;
  SegmentIndex index_;
  ControlRecord control_;
  PageCache cache_;
};

}  // namespace clogfs
