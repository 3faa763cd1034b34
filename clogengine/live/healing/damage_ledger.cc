#include "clogengine/live/healing/damage_ledger.h"

#include <spdlog/spdlog.h>

#include "iosched/descriptor.h"

namespace clogfs {
namespace {

PageSet PagesOf(const PagesBySegment& all, SegmentId segment) {
  const auto found = all.find(segment);
  return found != all.end() ? found->second : PageSet();
}

PageSet Exchange(PagesBySegment& all, SegmentId segment, PageSet pages) {
  const PageSet before = PagesOf(all, segment);
  all.erase(segment);
  if (pages.any()) all[segment] = pages;
  return before;
}

// Returns how many pages there are in all.
uint64_t ListFirst(const PagesBySegment& all, PagesBySegment& listed) {
  uint64_t count = 0;
  for (const auto& segment : all) {
    count += segment.second.count();
    if (listed.size() < DamageReport::kMostListed) listed.insert(segment);
  }
  return count;
}

}  // namespace

void DamageLedger::NoteHealing(SegmentId segment, size_t pages, bool was_missing) {
  if (was_missing) {
    spdlog::warn("restored the missing segment \"{}\"", PathOf(segment, version_));
  } else {
    spdlog::warn("healed {} page(s) of \"{}\"", pages, PathOf(segment, version_));
  }
  const std::lock_guard lock(mutex_);
  healings_.push_back({clock_.Today(), segment, pages, was_missing});
  if (healings_.size() > DamageReport::kMostListed) healings_.pop_front();
}

void DamageLedger::NoteReplaced(SegmentId segment, PageSet pages) {
  spdlog::warn(
      "\"{}\" was changed under the running server, which now gets it; the old pages are in the "
      "trash",
      PathOf(segment, version_));
  const std::lock_guard lock(mutex_);
  if (replaced_.size() < DamageReport::kMostListed || replaced_.contains(segment))
    replaced_[segment] |= pages;
}

void DamageLedger::NoteMendedCopy(PageId page) {
  spdlog::warn("rewrote the copy of page {} of \"{}\"", page.page, PathOf(page.segment, version_));
  const std::lock_guard lock(mutex_);
  ++copies_mended_;
}

void DamageLedger::NoteDiagnosis(SegmentId segment, PageSet disputed, PageSet lost) {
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

bool DamageLedger::IsLost(PageId page) const {
  const std::lock_guard lock(mutex_);
  return PagesOf(lost_, page.segment)[page.page];
}

void DamageLedger::Forget(SegmentId segment) {
  const std::lock_guard lock(mutex_);
  for (auto* pages : {&lost_, &disputed_, &judged_, &refused_}) pages->erase(segment);
}

void DamageLedger::ForgetDiagnoses() {
  const std::lock_guard lock(mutex_);
  lost_.clear();
  disputed_.clear();
}

void DamageLedger::Suspect(PagesBySegment pages) {
  const std::lock_guard lock(mutex_);
  suspected_ = std::move(pages);
}

PagesBySegment DamageLedger::Suspected() const {
  const std::lock_guard lock(mutex_);
  return suspected_;
}

void DamageLedger::NoteJudgement(PagesBySegment damaged, bool final) {
  const std::lock_guard lock(mutex_);
  suspected_.clear();
  judged_ = std::move(damaged);
  judgement_is_final_ = final;
}

bool DamageLedger::IsJudged() const {
  const std::lock_guard lock(mutex_);
  return judgement_is_final_;
}

bool DamageLedger::HasUnrecordedDamage() const {
  const std::lock_guard lock(mutex_);
  return !judged_.empty();
}

PagesBySegment DamageLedger::TakeUnrecorded() {
  const std::lock_guard lock(mutex_);
  suspected_.clear();
  judgement_is_final_ = false;
  return judged_;
}

void DamageLedger::NoteRecorded() { NoteJudgement({}, false); }

void DamageLedger::NoteDoubt(std::string doubt) {
  const std::lock_guard lock(mutex_);
  doubt_ = std::move(doubt);
}

void DamageLedger::RefuseLostPages() {
  const std::lock_guard lock(mutex_);
  for (const auto& [segment, pages] : lost_) refused_[segment] |= pages;
  refuses_any_ = !refused_.empty();
}

void DamageLedger::RequireServable(SegmentId segment, PageSet pages) const {
  debts_.RequireNoneLostOf(segment, pages);
  if (!refuses_any_) return;
  const std::lock_guard lock(mutex_);
  if ((PagesOf(refused_, segment) & pages).any())
    ThrowErrno(EIO, "find a good copy of a page of", PathOf(segment, version_));
}

PageSet DamageLedger::EndRefusal(SegmentId segment, PageSet pages) {
  if (!refuses_any_) return {};
  const std::lock_guard lock(mutex_);
  return pages & Exchange(refused_, segment, PagesOf(refused_, segment) & ~pages);
}

void DamageLedger::EndRefusals() {
  const std::lock_guard lock(mutex_);
  refused_.clear();
  refuses_any_ = false;
}

bool DamageLedger::HasUnrecordedDamage(SegmentId segment) const {
  const std::lock_guard lock(mutex_);
  return lost_.contains(segment) || judged_.contains(segment) || refused_.contains(segment);
}

bool DamageLedger::IsDamaged(SegmentId segment) const {
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  const std::optional<SegmentSummary> summary = copy ? copy->Summary(segment) : std::nullopt;
  return (summary && summary->provenance.condemned.any()) || HasUnrecordedDamage(segment);
}

DamageReport DamageLedger::Report() const {
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  const PagesBySegment condemned = copy ? copy->Condemned() : PagesBySegment();
  const std::lock_guard lock(mutex_);
  DamageReport report{.healings = {healings_.begin(), healings_.end()},
                      .replaced = replaced_,
                      .doubt = doubt_,
                      .copies_mended = copies_mended_};
  report.pages_lost = ListFirst(Union(lost_, refused_), report.lost);
  report.pages_damaged = ListFirst(Union(Union(condemned, disputed_), judged_), report.damaged);
  return report;
}

}  // namespace clogfs
