#include "clogengine/rules/diagnosis.h"

#include <algorithm>
#include <set>

#include "clogengine/pg/page_content.h"

namespace clogfs {
namespace {

// One page on both sides. In each Difference, `one` is the copy and `other` the native page.
class Comparison {
 public:
  Comparison(const Recorded& recorded, PageNumber page, ByteView native, const Witness* witness,
             const std::optional<ServerRun>& run)
      : recorded_(recorded),
        provenance_(recorded.summary.provenance),
        id_{recorded.segment, page},
        witness_(witness),
        run_(run),
        native_(native),
        image_(recorded.copy.GoodPage(id_, recorded.summary)),
        empty_(IsBlank(native)),
        garbage_(!empty_ && !IsPossible(id_, native)) {
    if (image_ && !garbage_) differences_ = Differences(id_, *image_, native);
    const SharedBytes found =
        run && image_ ? recorded.copy.AsFound(id_, recorded.summary) : nullptr;
    if (!found) return;
    clean_start_ = run->clean_start;
    for (const Difference& place : Differences(id_, *image_, *found))
      changed_bits_.insert(place.bit);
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
        .may_be_brought = MayBeBrought(),
    });
    if (remedy == Remedy::kBlend) return Blended();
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

  // Whether the copy has the place as clogfs saw the server fill it.
  bool WasSeen(const Difference& place) const {
    if (place.one == Difference::Value::kOpen) return false;
    return !provenance_.IsFound(id_.page, place.bit) || changed_bits_.contains(place.bit) ||
           (slru() == Slru::kXact && provenance_.late && provenance_.late->Contains(place.entry)) ||
           (clean_start_ && !Precedes(slru(), place.entry, NextEntry(*clean_start_, slru())));
  }

  // What was found may have been an old page, which lacked the entries before the first that the
  // server was seen to fill. From that one on, nothing can have been filled unseen.
  bool HasWhatNoServerWrote() const {
    const std::vector<Difference> filled = Differences(id_, *image_, {});
    const auto first_seen = std::ranges::find_if(filled, [this](const Difference& place) {
      return !provenance_.IsFound(id_.page, place.bit);
    });
    const bool was_found = provenance_.IsFound(id_.page);
    return Any([&](const Difference& place) {
      return place.OnlyInOther() && !provenance_.IsFound(id_.page, place.bit) &&
             (!was_found || (first_seen != filled.end() && place.bit > first_seen->bit));
    });
  }

  // A page only ever gains entries.
  bool NeverWritten() const {
    const bool lacks_a_commit = Any([this](const Difference& place) {
      return !provenance_.IsFound(id_.page, place.bit) && place.OnlyInOne() &&
             place.one == Difference::Value::kCommitted &&
             (witness_ == nullptr || !ReplayMayBring(place.entry));
    });
    return lacks_a_commit && HasWhatNoServerWrote();
  }

  // It fills settled entries that were found open, or takes the place of a page that was made up.
  // One entry alone may be a flipped bit.
  bool ImprovesOnWhatWasFound() const {
    if (witness_ == nullptr || recorded_.copy.salvaged()) return false;
    const bool was_made_up =
        slru() == Slru::kXact && WasFoundFullOfCommits(recorded_.summary, id_.page);
    size_t better = 0;
    for (const Difference& place : differences_) {
      if (WasSeen(place)) continue;
      const bool is_from_the_future =
          place.other != Difference::Value::kOpen && witness_->IsNew(slru(), place.entry);
      if (is_from_the_future || !(was_made_up || place.OnlyInOther())) return false;
      ++better;
    }
    return better > 1;
  }

  // One byte throughout is what dd makes.
  bool MayBeBrought() const {
    return (run_ || ImprovesOnWhatWasFound()) &&
           Any([this](const Difference& place) { return !WasSeen(place); }) &&
           !IsOneByteRepeated(native_) && !HasWhatNoServerWrote() &&
           !Any([this](const Difference& place) { return place.Conflicts() && WasSeen(place); });
  }

  Diagnosis::Page Blended() const {
    Bytes blended(native_);
    uint32_t found_bits = 0;
    for (const Difference& place : differences_) {
      if (WasSeen(place)) {
        TakePlace(place, *image_, blended);
      } else {
        found_bits = 8 * kPageBytes * id_.page + place.bit + place.bits;
      }
    }
    return {Remedy::kBlend, Share(std::move(blended)), found_bits};
  }

  bool ReplayMayBring(WideEntry entry) const {
    return witness_->IsNew(slru(), entry) || witness_->IsRecent(slru(), entry, provenance_);
  }

  const Recorded& recorded_;
  const Provenance& provenance_;
  const PageId id_;
  const Witness* const witness_;
  const std::optional<ServerRun>& run_;
  const ByteView native_;
  const SharedBytes image_;
  const bool empty_;
  const bool garbage_;
  std::vector<Difference> differences_;
  // Only if the server has written the page. Until then, what lies past its start was found too.
  std::optional<ControlFile> clean_start_;
  std::set<uint32_t> changed_bits_;  // The places that the running server has changed.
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
                   PageSet in_flight, const std::optional<ServerRun>& run) {
  Diagnosis diagnosis;
  // The record that the server removed it may be the one that was lost.
  if (!native.content && recorded.copy.MayBeOld(recorded.segment)) return diagnosis;

  const ByteView content = native.content ? *native.content : ByteView();
  const bool untouched = native.Untouched(recorded.summary);
  for (const PageNumber page : Numbers(native.damaged)) {
    diagnosis.pages[page] = Comparison(recorded, page, PageOf(content, page), witness, run)
                                .Decide(untouched, in_flight[page]);
  }
  // One page in dispute shows that the file is no better version of what was found.
  if (diagnosis.With(Remedy::kDispute).any()) {
    for (const PageNumber page : Numbers(diagnosis.With(Remedy::kBlend)))
      diagnosis.pages[page] = {Remedy::kDispute};
  }
  if (diagnosis.With(Remedy::kKeep).any()) {
    LetWorthlessTailGo(recorded, PagesIn(content.size()), diagnosis);
  }
  return diagnosis;
}

}  // namespace clogfs
