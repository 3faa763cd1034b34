#include "clogengine/damage_history.h"

#include <spdlog/spdlog.h>

namespace clogfs {

void DamageHistory::NoteHealing(SegmentId segment, size_t pages, bool was_missing) {
  if (was_missing) {
    spdlog::warn("restored the missing segment \"{}\"", PathOf(segment, version_));
  } else {
    spdlog::warn("healed {} page(s) of \"{}\"", pages, PathOf(segment, version_));
  }
  const std::lock_guard lock(mutex_);
  healings_.push_back({clock_.Today(), segment, pages, was_missing});
  if (healings_.size() > DamageReport::kMostListed) healings_.pop_front();
}

void DamageHistory::NoteMendedCopy(PageId page) {
  spdlog::warn("mended the copy of page {} of \"{}\"", page.page, PathOf(page.segment, version_));
  const std::lock_guard lock(mutex_);
  ++copies_mended_;
}

void DamageHistory::NoteLoss(PageId page) {
  const std::lock_guard lock(mutex_);
  if (lost_[page.segment][page.page]) return;
  lost_[page.segment].set(page.page);
  spdlog::error(
      "page {} of \"{}\" is damaged, and so is its copy; \"clogfs check\" names the next step",
      page.page, PathOf(page.segment, version_));
}

void DamageHistory::ForgetLosses(SegmentId segment, PageSet pages) {
  const std::lock_guard lock(mutex_);
  const auto found = lost_.find(segment);
  if (found != lost_.end() && (found->second &= ~pages).none()) lost_.erase(found);
}

void DamageHistory::ForgetAllLosses() {
  const std::lock_guard lock(mutex_);
  lost_.clear();
}

bool DamageHistory::HasLosses(SegmentId segment) const {
  const std::lock_guard lock(mutex_);
  return lost_.contains(segment);
}

DamageReport DamageHistory::Report() const {
  const std::lock_guard lock(mutex_);
  DamageReport report{.healings = {healings_.begin(), healings_.end()},
                      .copies_mended = copies_mended_};
  for (const auto& segment : lost_) {
    report.pages_lost += segment.second.count();
    if (report.lost.size() < DamageReport::kMostListed) report.lost.insert(segment);
  }
  return report;
}

}  // namespace clogfs
