// clogfs's own copy of the segments: the catalog, the intent log on top of it, and the cache.
//
// Invariants:
// - Every recorded page's current image is in the cache or in the catalog.
// - The catalog is always the result of some prefix of the log, and of synced records only.
// - A record stays in the log until a barrier has covered its native write. So the log names every
//   page that a new worker must write again.
// - Callers hold a segment's lock around anything that names that segment.

#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <set>

#include "clogengine/state/catalog.h"
#include "clogengine/state/found_pages.h"
#include "clogengine/state/intent_log.h"
#include "clogengine/state/page_cache.h"
#include "clogengine/state/salvage.h"

namespace clogfs {

class SecondCopy {
 public:
  // Spans a record's Append and its native write, so that no barrier claims to cover that write.
  class WriteUnderWay {
   public:
    explicit WriteUnderWay(SecondCopy& copy);
    WriteUnderWay(const WriteUnderWay&) = delete;
    WriteUnderWay& operator=(const WriteUnderWay&) = delete;
    ~WriteUnderWay();

   private:
    SecondCopy& copy_;
    std::multiset<LogPosition>::iterator start_;
  };

  // Reads the catalog's index and the log's valid prefix. Writes nothing.
  SecondCopy(std::unique_ptr<Store> store, std::unique_ptr<File> log, uint64_t cache_bytes);

  // Only for reading and healing from. It has no log.
  explicit SecondCopy(Remains remains);
  bool salvaged() const { return log_ == nullptr; }
  // Whether a later record of this segment may have been lost.
  bool MayBeOld(SegmentId segment) const { return may_be_old_.contains(segment); }

  // The pages that the replayed records changed since the last clean stop, each with the end of
  // its last record.
  const std::map<PageId, LogPosition>& unsettled_pages() const { return unsettled_pages_; }
  LogPosition replayed_end() const { return replayed_end_; }
  // Moves the replayed records into the catalog and starts a new epoch. Needed before Append.
  void StartEpoch();
  // In its place, for the next worker of one mount. It waits for no disk.
  void ContinueEpoch(LogPosition synced);

  std::optional<SegmentSummary> Summary(SegmentId segment) const;
  std::vector<SegmentId> Segments() const;
  ControlRecord Control() const;
  PagesBySegment Condemned() const;

  SharedBytes CachedPage(PageId page);
  void CachePage(PageId page, SharedBytes image);
  // From the cache or the catalog. Null if the copy of this page is damaged.
  SharedBytes GoodPage(PageId page, const SegmentSummary& summary);
  // Whether the catalog has the page right, or is about to get it. The cache cannot hide damage
  // here.
  bool KeepsIntact(PageId page, const SegmentSummary& summary);
  // The pages of which that is not so. It needs no lock, and may then name some that are changing.
  PageSet DoubtedPages(SegmentId segment);
  // Call before the server's change is published. The second is null if it has changed nothing that
  // was found.
  void KeepWhatWasFound(const PagesRecord& change);
  SharedBytes AsFound(PageId page, const SegmentSummary& summary) const {
    return found_.Before(page, summary.crcs.at(page.page));
  }

  // Recording takes two steps, so that the native write can come between them.
  LogPosition Append(const LogRecord& record) { return log_->Append(record); }
  void Publish(const LogRecord& record, LogPosition end);

  // The native files have the writes of all records before this position.
  LogPosition Written() const;
  // A barrier succeeded that began once Written had returned this.
  void Settle(LogPosition written);
  // Moves the settled records into the catalog, which frees log space and cache. One caller only.
  void Flush(const std::function<void()>& made_room = [] {});
  void SetPaused(bool paused) { catalog_.SetPaused(paused); }

  // How full the log or the cache is of what only Flush can free, where 1 is completely.
  double Fill() const;
  const std::shared_ptr<IntentLog>& log() const { return log_; }

 private:
  SharedBytes StoredPage(PageId page, const SegmentSummary& summary);
  void ApplyToCatalog(LogPosition end, Epoch epoch_after, const std::function<void()>& made_room);

  Catalog catalog_;
  std::shared_ptr<IntentLog> log_;
  LogPosition replayed_end_ = 0;
  std::map<PageId, LogPosition> unsettled_pages_;
  std::set<SegmentId> may_be_old_;
  FoundPages found_;

  mutable std::mutex mutex_;
  SegmentIndex index_;
  ControlRecord control_;
  PageCache cache_;
  std::multiset<LogPosition> writes_under_way_;
  LogPosition settled_ = 0;
};

}  // namespace clogfs
