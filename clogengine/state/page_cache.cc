#include "clogengine/state/page_cache.h"

namespace clogfs {

SharedBytes PageCache::Find(PageId page) {
  const auto found = slots_.find(page);
  if (found == slots_.end()) return nullptr;
  const Slot& slot = found->second;
  if (slot.logged == 0) unchanged_.splice(unchanged_.end(), unchanged_, slot.place);
  return slot.image;
}

void PageCache::PutChanged(PageId page, SharedBytes image, LogPosition logged) {
  Slot& slot = slots_[page];
  if (slot.image) ListOf(slot).erase(slot.place);
  slot = {std::move(image), logged, changed_.insert(changed_.end(), page)};
  Evict();
}

void PageCache::PutUnchanged(PageId page, SharedBytes image) {
  Slot& slot = slots_[page];
  if (slot.image) return;
  slot = {std::move(image), 0, unchanged_.insert(unchanged_.end(), page)};
  Evict();
}

void PageCache::Forget(SegmentId segment) {
  auto slot = slots_.lower_bound({segment, 0});
  while (slot != slots_.end() && slot->first.segment == segment) {
    ListOf(slot->second).erase(slot->second.place);
    slot = slots_.erase(slot);
  }
}

void PageCache::Release(LogPosition applied) {
  for (auto next = changed_.begin(); next != changed_.end();) {
    Slot& slot = slots_.at(*next++);
    if (slot.logged > applied) continue;
    slot.logged = 0;
    unchanged_.splice(unchanged_.end(), changed_, slot.place);
  }
  Evict();
}

void PageCache::Evict() {
  while (slots_.size() + pages_aside_ > capacity_pages_ && !unchanged_.empty()) {
    slots_.erase(unchanged_.front());
    unchanged_.pop_front();
  }
}

}  // namespace clogfs
