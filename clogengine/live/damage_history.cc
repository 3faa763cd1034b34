#include "clogengine/live/damage_history.h"

#include <spdlog/spdlog.h>

namespace clogfs {
namespace {

using Pages = std::map<SegmentId, PageSet>;

PageSet PagesOf(const Pages& all, SegmentId segment) {
  const auto found = all.find(segment);
  return found != all.end() ? found->second : PageSet();
}

PageSet Exchange(Pages& all, SegmentId segment, PageSet pages) {
  const PageSet before = PagesOf(all, segment);
  all.erase(segment);
  if (pages.any()) all[segment] = pages;
  return before;
}

// Returns how many pages there are in all.
uint64_t ListFirst(const Pages& all, Pages& listed) {
  uint64_t count = 0;
  for (const auto& segment : all) {
    count += segment.second.count();
    if (listed.size() < DamageReport::kMostListed) listed.insert(segment);
  }
  return count;
}

}  // namespace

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

void DamageHistory::NoteReplaced(SegmentId segment, PageSet pages) {
  spdlog::warn(
      "\"{}\" was changed under the running server, which now gets it; the old pages are in the "
      "trash",
      PathOf(segment, version_));
  const std::lock_guard lock(mutex_);
  if (replaced_.size() < DamageReport::kMostListed || replaced_.contains(segment))
    replaced_[segment] |= pages;
}

void DamageHistory::NoteMendedCopy(PageId page) {
  spdlog::warn("mended the copy of page {} of \"{}\"", page.page, PathOf(page.segment, version_));
  const std::lock_guard lock(mutex_);
  ++copies_mended_;
}

void DamageHistory::NoteDiagnosis(SegmentId segment, PageSet disputed, PageSet lost) {
  const std::lock_guard lock(mutex_);
  for (const PageNumber page : Numbers(lost & ~Exchange(lost_, segment, lost))) {
    spdlog::error(
        "page {} of \"{}\" is damaged, and so is its copy; \"clogfs check\" names the next step",
        page, PathOf(segment, version_));
  }
  if ((disputed & ~Exchange(disputed_, segment, disputed)).any()) {
    spdlog::error(
        "\"{}\" differs from the copy and could be right, so it is left as it is; \"clogfs "
        "check\" names the next step",
        PathOf(segment, version_));
  }
}

bool DamageHistory::IsLost(PageId page) const {
  const std::lock_guard lock(mutex_);
  return PagesOf(lost_, page.segment)[page.page];
}

void DamageHistory::Forget(SegmentId segment) {
  const std::lock_guard lock(mutex_);
  for (auto* pages : {&lost_, &disputed_, &judged_, &refused_}) pages->erase(segment);
}

void DamageHistory::ForgetDiagnoses() {
  const std::lock_guard lock(mutex_);
  lost_.clear();
  disputed_.clear();
}

void DamageHistory::NoteJudgement(std::map<SegmentId, PageSet> damaged) {
  const std::lock_guard lock(mutex_);
  judged_ = std::move(damaged);
}

void DamageHistory::NoteDoubt(std::string doubt) {
  const std::lock_guard lock(mutex_);
  doubt_ = std::move(doubt);
}

void DamageHistory::RefuseLostPages() {
  const std::lock_guard lock(mutex_);
  for (const auto& [segment, pages] : lost_) refused_[segment] |= pages;
  refuses_any_ = !refused_.empty();
}

bool DamageHistory::Refuses(SegmentId segment, PageSet pages) const {
  if (!refuses_any_) return false;
  const std::lock_guard lock(mutex_);
  return (PagesOf(refused_, segment) & pages).any();
}

PageSet DamageHistory::EndRefusal(SegmentId segment, PageSet pages) {
  if (!refuses_any_) return {};
  const std::lock_guard lock(mutex_);
  return pages & Exchange(refused_, segment, PagesOf(refused_, segment) & ~pages);
}

void DamageHistory::EndRefusals() {
  const std::lock_guard lock(mutex_);
  refused_.clear();
  refuses_any_ = false;
}

bool DamageHistory::KnowsOfDamage(SegmentId segment) const {
  const std::lock_guard lock(mutex_);
  return lost_.contains(segment) || judged_.contains(segment) || refused_.contains(segment);
}

DamageReport DamageHistory::Report(std::map<SegmentId, PageSet> condemned) const {
  const std::lock_guard lock(mutex_);
  DamageReport report{.healings = {healings_.begin(), healings_.end()},
                      .replaced = replaced_,
                      .doubt = doubt_,
                      .copies_mended = copies_mended_};
  std::map<SegmentId, PageSet> lost = lost_;
  for (const auto& [segment, pages] : refused_) lost[segment] |= pages;
  for (const auto* more : {&disputed_, &judged_}) {
    for (const auto& [segment, pages] : *more) condemned[segment] |= pages;
  }
  report.pages_lost = ListFirst(lost, report.lost);
  report.pages_damaged = ListFirst(condemned, report.damaged);
  return report;
}

}  // namespace clogfs
