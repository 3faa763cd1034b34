// The SLRU page cache. A changed page stays until the catalog has it. The rest of the room goes to
// the pages used most recently. Not thread-safe.

#pragma once

#include <algorithm>
#include <list>
#include <map>

#include "clogengine/pg/segment.h"
#include "clogengine/state/intent_log.h"

namespace clogfs {

class PageCache {
 public:
  explicit PageCache(uint64_t capacity_bytes) : capacity_pages_(capacity_bytes / kPageBytes) {}

  // Leaves this much less room for unchanged pages, which the kernel caches too, but at least a
  // sixteenth of the cache.
  void SetAside(uint64_t bytes) {
    pages_aside_ = std::min<size_t>(bytes / kPageBytes, capacity_pages_ - capacity_pages_ / 16);
  }

  // Null on a miss.
  SharedBytes Find(PageId page);
  // Whether the catalog has yet to get the page's image.
  bool IsChanged(PageId page) const {
    const auto slot = slots_.find(page);
    return slot != slots_.end() && slot->second.logged != 0;
  }
  // For an image whose record ends at `logged`.
  void PutChanged(PageId page, SharedBytes image, LogPosition logged);
  // For an image that the catalog has. Never replaces one.
  void PutUnchanged(PageId page, SharedBytes image);
  void Forget(SegmentId segment);
  // The catalog now has every record that ends at or before `applied`.
  void Release(LogPosition applied);

  // How much of the cache the changed pages take, where 1 is all of it.
  double ChangedShare() const {
    return static_cast<double>(changed_.size()) / static_cast<double>(capacity_pages_);
  }

 private:
  struct Slot {
    SharedBytes image;
    LogPosition logged = 0;  // 0 once the catalog has the image.
    std::list<PageId>::iterator place;
  };

  std::list<PageId>& ListOf(const Slot& slot) { return slot.logged != 0 ? changed_ : unchanged_; }
  void Evict();

  const size_t capacity_pages_;
  size_t pages_aside_ = 0;
  std::map<PageId, Slot> slots_;
  std::list<PageId> changed_;    // Oldest change first.
  std::list<PageId> unchanged_;  // Least recently used first.
};

}  // namespace clogfs
