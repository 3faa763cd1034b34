// The catalog: every recorded segment's summary and pages, as of one position in the intent log.

#pragma once

#include <map>
#include <memory>

#include "clogengine/host/store.h"
#include "clogengine/state/intent_log.h"
#include "clogengine/state/log_record.h"

namespace clogfs {

using SegmentIndex = std::map<SegmentId, SegmentSummary>;

// Where the log takes over.
struct CatalogHead {
  Epoch epoch = 0;
  LogPosition applied = 0;
};

// Log records, gathered for one atomic write. A later record replaces an earlier one's pages.
class CatalogUpdate {
 public:
  void Add(const LogRecord& record);
  // Roughly the memory that it takes.
  uint64_t Size() const { return size_; }

 private:
  friend class Catalog;

  void Set(const Bytes& key, std::optional<Bytes> value);

  StoreBatch rows_;
  uint64_t size_ = 0;
};

class Catalog {
 public:
  explicit Catalog(std::unique_ptr<Store> store) : store_(std::move(store)) {}

  CatalogHead Head() const;
  ControlRecord Control() const;
  SegmentIndex Segments() const;
  std::optional<Bytes> Page(PageId page) const;

  // For a damaged catalog. The first adds the summaries that survive, and says whether all did. The
  // second makes them anew from each segment's pages, as far as those reach without a gap.
  bool SalvageSummaries(SegmentIndex& index) const;
  SegmentIndex SummariesFromPages() const;

  // Stores the update and its head together, durably.
  void Apply(CatalogUpdate update, CatalogHead head);
  void SetPaused(bool paused) { store_->SetPaused(paused); }

 private:
  std::unique_ptr<Store> store_;
};

}  // namespace clogfs
