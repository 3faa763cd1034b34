#include "clogengine/rules/diagnosis.h"

#include <algorithm>

#include "clogengine/pg/page_content.h"

namespace clogfs {
namespace {

// One page on both sides. In each Difference, `one` is the copy and `other` the native page.
class Comparison {
 public:
  Comparison(const Recorded& recorded, PageNumber page, ByteView native, const Witness* witness)
      : recorded_(recorded),
        provenance_(recorded.summary.provenance),
        id_{recorded.segment, page},
        witness_(witness),
        native_(native),
        image_(recorded.copy.GoodPage(id_, recorded.summary)),
        empty_(IsBlank(native)),
        garbage_(!empty_ && !IsPossible(id_, native)) {
    if (image_ && !garbage_) differences_ = Differences(id_, *image_, native);
  }

  Diagnosis::Page Decide(bool untouched, bool in_flight) const {
    const Remedy remedy = RemedyFor({
        .broken = empty_ || garbage_,
        .untouched = untouched,
        .in_flight = in_flight,
        .condemned = provenance_.condemned[id_.page],
        .no_image = !image_,
        .may_be_old = recorded_.copy.MayBeOld(id_.segment) && !untouched,
        .crash_explains = CrashExplains(),
        .fills_blank = provenance_.found_blank[id_.page] && image_ && IsBlank(*image_) &&
                       differences_.size() > 1,
        .knows_more = Any([](const Difference& place) { return place.OnlyInOther(); }),
        .in_found_part = Any([&](auto& place) { return provenance_.IsFound(id_.page, place.bit); }),
        .lacks_settled_one = LacksSettledOne(),
        .never_written = NeverWritten(),
        .has_holes = differences_.size() > 1 && IsPartOf(native_, *image_) && LacksSettledOne(),
    });
    if (remedy == Remedy::kHeal) return {remedy, image_};
    if (remedy == Remedy::kMerge) return {remedy, Merged()};
    const bool keeps = remedy == Remedy::kKeep && native_.size() == kPageBytes;
    return {remedy, keeps ? Share(Bytes(native_)) : nullptr};
  }

 private:
  template <typename Test>
  bool Any(const Test& test) const {
    return std::ranges::any_of(differences_, test);
  }
  Slru slru() const { return id_.segment.slru; }
  bool PageIsNew() const { return witness_->IsNew(slru(), EntriesOf(id_.segment, id_.page).first); }

  // After a crash either side may lack writes that the other has, sector by sector.
  bool CrashExplains() const {
    if (witness_ == nullptr || !witness_->wal || !image_ || !IsPossible(id_, *image_)) return false;
    if (garbage_ || (empty_ && !PageIsNew())) return false;
    return !Any([this](const Difference& place) { return !CrashExplains(place); });
  }

  bool CrashExplains(const Difference& place) const {
    if (HadEnded(witness_->control, slru(), place.entry)) return false;
    const bool is_new = witness_->IsNew(slru(), place.entry);
    if (place.other == Difference::Value::kCommitted) {
      const WalOutcomes& wal = *witness_->wal;
      return (!wal.readable || wal.committed.Contains(place.entry)) &&
             (is_new || !place.Conflicts());
    }
    if (is_new) return true;
    // Nothing but a commit is sure to be in the WAL before it is in a page.
    return !place.Conflicts() && (place.one != Difference::Value::kCommitted ||
                                  witness_->IsRecent(slru(), place.entry, provenance_));
  }

  SharedBytes Merged() const {
    Bytes merged = *image_;
    for (const Difference& place : differences_) {
      if (place.OnlyInOther()) TakePlace(place, native_, merged);
    }
    return Share(std::move(merged));
  }

  bool LacksSettledOne() const {
    if (witness_ == nullptr || PageIsNew()) return false;
    if (native_.empty()) return true;  // No file shrinks.
    if (!image_) {
      return garbage_ || (empty_ && !recorded_.summary.IsBlank(id_.page));
    }
    return garbage_ || Any([this](const Difference& place) {
             return place.one != Difference::Value::kOpen && !ReplayMayBring(place.entry);
           });
  }

  // A page only ever gains entries.
  bool NeverWritten() const {
    bool lacks_a_commit = false;
    bool has_more = false;
    for (const Difference& place : differences_) {
      if (provenance_.IsFound(id_.page, place.bit)) continue;
      has_more |= place.OnlyInOther();
      lacks_a_commit |= place.OnlyInOne() && place.one == Difference::Value::kCommitted &&
                        (witness_ == nullptr || !ReplayMayBring(place.entry));
    }
    return lacks_a_commit && has_more;
  }

  bool ReplayMayBring(WideEntry entry) const {
    return witness_->IsNew(slru(), entry) || witness_->IsRecent(slru(), entry, provenance_);
  }

  const Recorded& recorded_;
  const Provenance& provenance_;
  const PageId id_;
  const Witness* const witness_;
  const ByteView native_;
  const SharedBytes image_;
  const bool empty_;
  const bool garbage_;
  std::vector<Difference> differences_;
};

// A made-up file is often longer than the right one. Its tail is no loss.
void LetWorthlessTailGo(const Recorded& recorded, PageNumber native_pages, Diagnosis& diagnosis) {
  for (PageNumber page = recorded.summary.Pages(); page-- > native_pages;) {
    if (!recorded.summary.provenance.condemned[page] && !recorded.summary.IsBlank(page)) return;
    diagnosis.pages[page] = {Remedy::kKeep, nullptr};
  }
}

}  // namespace

std::optional<Recorded> FindRecorded(SecondCopy* copy, SegmentId segment) {
  const std::optional<SegmentSummary> summary = copy ? copy->Summary(segment) : std::nullopt;
  // A summary with no pages may only say that a missing file is condemned.
  if (!summary || (summary->size == 0 && summary->provenance.condemned.any())) return std::nullopt;
  return Recorded{*copy, segment, *summary};
}

PageSet DamagedPages(const SegmentSummary& summary, ByteView native) {
  PageSet damaged;
  for (PageNumber page = 0; page < summary.Pages(); ++page) {
    damaged[page] = !summary.Matches(page, PageOf(native, page));
  }
  return damaged;
}

PageSet Diagnosis::With(Remedy remedy) const {
  PageSet with;
  for (const auto& [number, page] : pages) with[number] = page.remedy == remedy;
  return with;
}

Diagnosis Diagnose(const Recorded& recorded, const NativeSegment& native, const Witness* witness,
                   PageSet in_flight) {
  Diagnosis diagnosis;
  // The record that the server removed it may be the one that was lost.
  if (!native.content && recorded.copy.MayBeOld(recorded.segment)) return diagnosis;

  const ByteView content = native.content ? *native.content : ByteView();
  const bool untouched = native.Untouched(recorded.summary);
  for (const PageNumber page : Numbers(native.damaged)) {
    diagnosis.pages[page] = Comparison(recorded, page, PageOf(content, page), witness)
                                .Decide(untouched, in_flight[page]);
  }
  if (diagnosis.With(Remedy::kKeep).any()) {
    LetWorthlessTailGo(recorded, PagesIn(content.size()), diagnosis);
  }
  return diagnosis;
}

}  // namespace clogfs
