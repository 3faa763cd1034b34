#include "clogengine/audit/judge/entry_rules.h"

namespace clogfs {
namespace {

class Rebuilder {
 public:
  Rebuilder(const SegmentCase& of, const Bounds& bounds, Evidence& evidence, bool uses_unproven)
      : of_(of),
        bounds_(bounds),
        evidence_(evidence),
        uses_unproven_(uses_unproven),
        slru_(of.segment.slru),
        is_xact_(slru_ == Slru::kXact),
        per_page_(EntriesPerPage(slru_)),
        first_(EntriesOf(of.segment).first),
        pages_(of.in_use.any() ? Numbers(of.in_use).back() + 1 : 0),
        native_(of.content) {
    const WideEntry next = bounds.Of(slru_).next;
    const uint64_t entries = EntriesOf(of.segment).last - first_ + 1;
    end_ = std::min<uint64_t>(entries, uint64_t{pages_} * per_page_);
    handed_out_ = std::min<uint64_t>(end_, Steps(slru_, first_, next));
    const uint32_t reserved = HoldsXids(slru_) ? kFirstNormalXid : 1;
    begin_ = first_ == 0 ? reserved : 0;
    live_from_ = std::max(begin_, of.live_from);
    // Commit times may not have been kept before that.
    if (slru_ == Slru::kCommitTs) begin_ = live_from_;
    native_.resize(pages_ * kPageBytes);
    for (PageNumber page = 0; page < pages_; ++page) {
      // What is left of a page that was cut through still counts.
      const bool is_cut = PageLength(of.content.size(), page) < kPageBytes;
      credited_[page] =
          (is_cut || !of.lost[page]) && IsPossible({of.segment, page}, PageOf(native_, page));
    }
  }

  Rebuilt Run() {
    claims_.resize(end_);
    for (uint32_t i = begin_; i < end_; ++i) claims_[i] = evidence_.ClaimFor(slru_, first_ + i);
    TakeBackups();
    Discredit(MadeUpPages(of_.segment, of_.content, evidence_.UnusedFrom()));
    CompareFile();
    if (is_xact_) CompareHints();
    if (is_xact_) DoubtOutcomes();
    if (is_xact_ && !hints_are_tainted_) TakeHints();
    FindLacks();
    Decide();
    for (const auto& [sides, disagreement] : disagreements_) {
      result_.disagreements.push_back(disagreement);
    }
    return std::move(result_);
  }

 private:
  // The entries of a page that had been handed out at the checkpoint.
  template <typename Take>
  void ForEachOn(PageNumber page, const Take& take) const {
    const uint32_t end = std::min(handed_out_, (page + 1) * per_page_);
    for (uint32_t i = std::max(begin_, page * per_page_); i < end; ++i) take(i);
  }

  // Sub-committed is a passing state, which tells nothing.
  EntryValue FinalIn(ByteView content, uint32_t index) const {
    const EntryValue value = GetEntry(slru_, content, index);
    return value.Empty() || (is_xact_ && value == kSubCommittedValue) ? EntryValue() : value;
  }

  // An abort and no outcome come to the same.
  bool Refutes(const Claim& claim, EntryValue value) const {
    if (value.Empty() || !claim.IsFinal()) return false;
    if (!is_xact_) return claim.strength >= Strength::kOptional && claim.Value() != value;
    if (value == kCommittedValue) return claim.Value() != kCommittedValue;
    return claim.strength == Strength::kBinding &&
           (value == kSubCommittedValue || claim.Value() == kCommittedValue);
  }

  void Disagree(Basis overruled, Basis by, uint32_t index) {
    const Disagreement first{of_.segment, overruled, by, 0, first_ + index};
    ++disagreements_.try_emplace({overruled, by}, first).first->second.entries;
  }

  // Whether the page has nothing but commits, of which another file calls one an abort.
  bool CommitsTooMuch(const BackupSegment& backup, PageNumber page,
                      const std::vector<BackupSegment>& all) {
    bool only_commits = is_xact_;
    std::optional<std::pair<Basis, uint32_t>> denial;
    ForEachOn(page, [&](uint32_t i) {
      if (!only_commits || !backup.covers(first_ + i)) return;
      only_commits = GetEntry(slru_, backup.content, i) == kCommittedValue;
      if (credited_[page] && !IsOneByteRepeated(PageOf(native_, page).substr(0, 8)) &&
          FinalIn(native_, i) == kAbortedValue) {
        denial = {kAsInTheFile, i};
      }
      for (const BackupSegment& other : all) {
        if (other.proves && FinalIn(other.content, i) == kAbortedValue) denial = {other.source, i};
      }
    });
    if (only_commits && denial) Disagree(backup.source, denial->first, denial->second);
    return only_commits && denial;
  }

  PageSet SoundPagesOf(const BackupSegment& backup, const std::vector<BackupSegment>& all) {
    PageSet sound = FirstPages(std::min<uint64_t>(pages_, backup.content.size() / kPageBytes)) &
                    ~MadeUpPages(of_.segment, backup.content, backup.unused_from);
    for (const PageNumber page : Numbers(sound)) {
      sound[page] = IsPossible({of_.segment, page}, PageOf(backup.content, page));
      if (!sound[page]) continue;
      ForEachOn(page, [&](uint32_t i) {
        if (!Refutes(claims_[i], FinalIn(backup.content, i)) || !backup.covers(first_ + i)) return;
        Disagree(backup.source, claims_[i].source, i);
        sound[page] = false;
      });
      if (sound[page] && CommitsTooMuch(backup, page, all)) sound[page] = false;
    }
    return sound;
  }

  void TakeBackups() {
    const std::vector<BackupSegment> all = evidence_.BackupsOf(of_.segment);
    if (!all.empty()) first_backup_ = all.front().source;
    std::vector<PageSet> sound;
    sound.reserve(all.size());
    for (const BackupSegment& backup : all) sound.push_back(SoundPagesOf(backup, all));
    for (const bool proves : {true, false}) {
      for (size_t i = 0; i < all.size(); ++i) {
        if (all[i].proves != proves) continue;
        for (const PageNumber page : Numbers(sound[i])) {
          ForEachOn(page, [&](uint32_t index) { TakeBackup(all[i], index); });
        }
      }
    }
  }

  void TakeBackup(const BackupSegment& backup, uint32_t index) {
    Claim& claim = claims_[index];
    const EntryValue value = FinalIn(backup.content, index);
    if (value.Empty() || claim.strength == Strength::kDisputed || !backup.covers(first_ + index)) {
      return;
    }
    const bool is_rival = backup.proves ? claim.IsFinal() && claim.source >= first_backup_
                                        : claim.strength == Strength::kUnproven;
    if (is_rival && claim.Value() != value) {
      Disagree(backup.source, claim.source, index);
      claim = {{}, claim.source, Strength::kDisputed};
    } else if (!claim.Proves() && !is_rival) {
      claim = {value, backup.source, backup.proves ? StrengthOfTruth(index) : Strength::kUnproven};
    }
  }

  Strength StrengthOfTruth(uint32_t index) const {
    if (!bounds_.IsSettled(slru_, first_ + index)) return Strength::kRecent;
    return slru_ == Slru::kCommitTs ? Strength::kOptional : Strength::kBinding;
  }

  void Discredit(PageSet pages) {
    pages &= credited_;
    result_.contradicted |= pages;
    credited_ &= ~pages;
    hints_are_tainted_ |= is_xact_ && std::ranges::any_of(Numbers(pages), [&](PageNumber page) {
                            return native_[page * kPageBytes] == kFourCommitsByte;
                          });
  }

  // One wrong entry is a flipped bit, unless all before it are just the same.
  void CompareFile() {
    PageSet refuted;
    PageSet uniform;
    for (const PageNumber page : Numbers(credited_ & of_.in_use)) {
      size_t wrong = 0;
      const ByteView image = PageOf(native_, page);
      uniform[page] = is_xact_ && image[0] != 0 && IsOneByteRepeated(image);
      ForEachOn(page, [&](uint32_t i) {
        if (i < live_from_ || !Refutes(claims_[i], GetEntry(slru_, native_, i))) return;
        Disagree(kAsInTheFile, claims_[i].source, i);
        const size_t byte = i % per_page_ / 4;
        if (++wrong > 1 ||
            (is_xact_ && byte >= 8 && IsOneByteRepeated(image.substr(0, byte + 1)))) {
          refuted.set(page);
        }
      });
      result_.contradicted[page] = wrong > 0;
    }
    Discredit(refuted.any() ? refuted | uniform : refuted);
  }

  bool IsHintedCommitted(uint32_t index) const {
    return (evidence_.UseOf(first_ + index) & kHintedCommitted) != 0;
  }

  void CompareHints() {
    PageSet all_aborted;
    for (PageNumber page = 0; page < pages_; ++page) {
      const bool is_uniform = IsOneByteRepeated(PageOf(native_, page));
      ForEachOn(page, [&](uint32_t i) {
        if (!IsHintedCommitted(i)) return;
        if (claims_[i].IsFinal()) {
          if (!Refutes(claims_[i], kCommittedValue)) return;
          Disagree(kHintBits, claims_[i].source, i);
          hints_are_tainted_ = true;
        } else if (credited_[page] && FinalIn(native_, i) == kAbortedValue) {
          // No accident writes one abort. The hint may be from a time when the file was made up.
          is_uniform ? Disagree(kAsInTheFile, kHintBits, i) : Disagree(kHintBits, kAsInTheFile, i);
          all_aborted[page] = is_uniform;
          hints_are_tainted_ |= !is_uniform;
        }
      });
    }
    Discredit(all_aborted);
  }

  // The server writes an outcome only once the WAL has it. An abort needs no record, but for that
  // of a prepared transaction.
  void DoubtOutcomes() {
    const std::optional<Xid> unused_from = evidence_.UnusedFrom();
    for (uint32_t i = live_from_; unused_from && i < end_ && Precedes(first_ + i, *unused_from);
         ++i) {
      const PageNumber page = i / per_page_;
      if (claims_[i].strength != Strength::kOpen || !of_.in_use[page]) continue;
      const EntryValue value = credited_[page] ? FinalIn(native_, i) : EntryValue();
      if (value == kCommittedValue || (!value.Empty() && evidence_.IsPrepared(first_ + i)) ||
          (!hints_are_tainted_ && IsHintedCommitted(i))) {
        doubted_.insert(i);
        result_.doubted_outcomes.set(page);
      }
    }
  }

  void TakeHints() {
    for (uint32_t i = begin_; i < handed_out_; ++i) {
      if (claims_[i].IsFinal() || !IsHintedCommitted(i) || doubted_.contains(i)) continue;
      claims_[i] = {kCommittedValue, kHintBits, StrengthOfTruth(i)};
    }
  }

  void FindLacks() {
    for (const PageNumber page : Numbers(of_.in_use & ~of_.lost & ~result_.contradicted)) {
      bool lacks = false;
      bool is_needed = false;
      ForEachOn(page, [&](uint32_t i) {
        const Claim& claim = claims_[i];
        if (i < live_from_) return;
        if (is_xact_ && !claim.IsFinal() && GetEntry(slru_, native_, i).Empty() &&
            (evidence_.UseOf(first_ + i) & kLookedUp) != 0 &&
            bounds_.IsSettled(slru_, first_ + i)) {
          is_needed |= of_.empty[page] && !claim.Proves();
          result_.silent[page] = !of_.vouched[page];
        }
        // An abort may be logged before a checkpoint, and be set only after it.
        if (claim.Value().Empty() || (is_xact_ && claim.Value() != kCommittedValue) ||
            !FinalIn(native_, i).Empty())
          return;
        lacks |= claim.strength == Strength::kBinding ||
                 (claim.strength == Strength::kUnproven && uses_unproven_ &&
                  slru_ != Slru::kCommitTs && bounds_.IsSettled(slru_, first_ + i));
        if (claim.strength == Strength::kExpected) result_.unsure.set(page);
      });
      result_.stale[page] = lacks;
      result_.doubted_zeros[page] = is_needed && !lacks;
    }
  }

  void Decide() {
    const PageSet present = FirstPages(of_.content.size() / kPageBytes);
    PageSet& rewritten = result_.rewritten;
    rewritten = of_.lost | result_.stale | result_.contradicted | result_.doubted_outcomes |
                result_.doubted_zeros;
    bool is_old = present.any() && (of_.lost & ~present).any();
    for (const PageNumber page : Numbers(result_.stale)) is_old |= !IsBlank(PageOf(native_, page));
    const PageSet may_be_old = is_old ? of_.in_use & present : of_.suspected & of_.in_use;
    // A file cannot have a page without those before it.
    if (rewritten.any()) rewritten |= FirstPages(Numbers(rewritten).back()) & ~present;
    const PageSet zeros_say_nothing = ~credited_ | ~present | result_.doubted_zeros |
                                      ((result_.stale | may_be_old) & ~of_.vouched);
    rewritten |= may_be_old;
    result_.silent &= ~rewritten;

    result_.content = of_.content;
    if (rewritten.any()) {
      const size_t size = (Numbers(rewritten).back() + 1) * kPageBytes;
      result_.content.resize(std::max(size, of_.content.size()));
    }
    for (const PageNumber page : Numbers(rewritten & ~credited_)) {
      result_.content.replace(page * kPageBytes, kPageBytes, kPageBytes, '\0');
    }
    result_.bases.assign(end_, kUnusedBasis);
    for (uint32_t i = begin_; i < end_; ++i) {
      const PageNumber page = i / per_page_;
      const Basis basis = rewritten[page] ? Rewrite(i, zeros_say_nothing[page]) : Confirm(i);
      if (i < handed_out_) result_.bases[i] = basis;
    }
    for (const uint32_t i : doubted_) {
      PutEntry(slru_, result_.content, i, {});
      result_.bases[i] = kDoubtedBasis;
    }
  }

  // For an entry of a page that stays as it is.
  Basis Confirm(uint32_t index) const {
    return claims_[index].IsFinal() ? claims_[index].source : kAsInTheFile;
  }

  Basis Rewrite(uint32_t index, bool zero_says_nothing) {
    const Claim& claim = claims_[index];
    const EntryValue held = GetEntry(slru_, result_.content, index);
    const bool is_kept = !FinalIn(result_.content, index).Empty();
    const auto take = [&] {
      PutEntry(slru_, result_.content, index, claim.Value());
      return claim.source;
    };
    if (claim.IsFinal())
      return claim.Value().Empty() && !Refutes(claim, held) ? claim.source : take();
    if (is_kept && claim.strength != Strength::kDisputed) return kAsInTheFile;
    if (claim.Proves()) return claim.source;
    if (claim.strength == Strength::kUnproven && index < handed_out_) {
      if (uses_unproven_) return take();
      if (zero_says_nothing) ++result_.withheld[claim.source];
    }
    return zero_says_nothing && !is_kept ? kUnknownBasis : kAsInTheFile;
  }

  const SegmentCase& of_;
  const Bounds& bounds_;
  Evidence& evidence_;
  const bool uses_unproven_;
  const Slru slru_;
  const bool is_xact_;
  const uint32_t per_page_;
  const WideEntry first_;
  const PageNumber pages_;
  // Places within the segment.
  uint32_t begin_ = 0;  // The first numbers of all are never handed out.
  uint32_t live_from_ = 0;
  uint32_t handed_out_ = 0;
  uint32_t end_ = 0;

  Bytes native_;      // Of just those pages, with zeros for what the file lacks.
  PageSet credited_;  // The pages whose own entries count.
  bool hints_are_tainted_ = false;
  std::vector<Claim> claims_;
  std::set<uint32_t> doubted_;
  SourceId first_backup_ = 0;  // Those of the WAL come before it.
  std::map<std::pair<Basis, Basis>, Disagreement> disagreements_;
  Rebuilt result_;
};

}  // namespace

Rebuilt Rebuild(const SegmentCase& of, const Bounds& bounds, Evidence& evidence,
                bool uses_unproven) {
  return Rebuilder(of, bounds, evidence, uses_unproven).Run();
}

}  // namespace clogfs
