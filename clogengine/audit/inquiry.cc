#include "clogengine/audit/inquiry.h"

#include "clogengine/audit/cluster/last_reset.h"

namespace clogfs {

std::vector<Verdict> Inquiry::Verdicts(Slru slru, const SegmentsFacts& found) {
  if (IsOffsets(slru)) offsets_ = found;
  const bool is_xact = slru == Slru::kXact;
  ControlFile control =
      is_xact ? WithTrueOldestXid(view_.control, *view_.folder, view_.data.version) : view_.control;
  const ReachedCheckpoint reached = CheckpointOfTheFiles(view_);
  if (reached.counters && !reached.control_is_ahead) control.next_xid = reached.counters->next_xid;
  Need need = NeedOf(control, slru, SoundOffsetOf(control.oldest_multixact));
  need.oldest_is_a_guess = is_xact && OldestXidIsAGuess(view_.control);

  // One search serves all pages, so a first judgement only gathers the questions.
  Circumstances when = CircumstancesOf(need, reached);
  Doubts doubts{slru};
  when.was_used = [&](PageId page) {
    const auto facts = found.find(page.segment.number);
    const bool present = facts != found.end() && facts->second.Present()[page.page];
    (present ? doubts.blank : doubts.absent).insert(page);
    return false;
  };
  std::vector<Verdict> verdicts = Judge(slru, need, found, when);
  if (doubts.blank.empty() && doubts.absent.empty()) return verdicts;
  doubts.oldest = OldestInUse(slru);
  doubts.next = NextEntry(control, slru);
  const std::set<PageId> used = witnesses_.Ask(doubts);
  when.was_used = [&](PageId page) { return used.contains(page); };
  return Judge(slru, need, found, when);
}

Circumstances Inquiry::CircumstancesOf(const Need& need, const ReachedCheckpoint& reached) {
  return {.shut_down = IsShutDown(view_),
          .in_recovery = ReadBackupLabel(*view_.folder) || HasBeenInRecovery(view_.control),
          .control_is_ahead = reached.control_is_ahead,
          .backup_start = reached.control_is_ahead ? reached.counters : std::nullopt,
          .databases_known = need.oldest_is_a_guess && !Databases().empty(),
          .truncation = [this](SegmentId segment) { return Recent().TruncationOf(segment); },
          .outlived = [this](SegmentId segment) { return Outlived(segment); },
          .filled_since =
              [this](SegmentId segment) {
                return (segment.slru == Slru::kXact || segment.slru == Slru::kCommitTs) &&
                       Precedes(EntriesOf(segment).last + 1, Recent().next_xid);
              },
          .claimed_by_hand = [this](PageId page) { return ClaimedByHand(page); },
          // The commit's record is flushed before such a page is written.
          .may_be_committing =
              [this](PageId page) {
                return !Recent().complete ||
                       Recent().committed.AnyOnPageOf(EntriesOf(page.segment, page.page).first);
              }};
}

std::optional<WideEntry> Inquiry::SoundOffsetOf(Entry multixact) const {
  const PageId page = PageHolding(OffsetsSlru(view_.data.version), multixact);
  const auto facts = offsets_.find(page.segment.number);
  if (!Precedes(multixact, view_.control.next_multixact) || facts == offsets_.end() ||
      (facts->second.damaged | facts->second.impossible)[page.page]) {
    return std::nullopt;
  }
  return OffsetOf(multixact, view_);
}

WideEntry Inquiry::OldestInUse(Slru slru) {
  if (!oldest_.contains(slru)) oldest_[slru] = FindOldestInUse(slru);
  return oldest_[slru];
}

// The later of what pg_control and the databases say.
WideEntry Inquiry::FindOldestInUse(Slru slru) {
  const ControlFile& control = view_.control;
  const bool of_xids = slru == Slru::kXact || slru == Slru::kCommitTs;
  const Entry next = of_xids ? control.next_xid : control.next_multixact;
  const Entry by_control = of_xids ? control.oldest_xid : control.oldest_multixact;
  std::optional<Entry> by_databases;
  for (const Horizon& database : Databases()) {
    const Entry entry = of_xids ? database.xid : database.multixact;
    if (!by_databases || Precedes(entry, *by_databases)) by_databases = entry;
  }
  Entry oldest = by_databases && Precedes(by_control, *by_databases) ? *by_databases : by_control;
  if (Precedes(next, oldest)) oldest = next;
  if (!IsMembers(slru)) return oldest;
  if (oldest == next) return control.next_member;
  return SoundOffsetOf(oldest).value_or(SoundOffsetOf(by_control).value_or(control.next_member));
}

Truncation Inquiry::Outlived(SegmentId segment) {
  if (Databases().empty()) return Truncation::kNone;
  const WideEntry last = EntriesOf(segment).last;
  const WideEntry next = NextEntry(view_.control, segment.slru);
  if (PageHolding(segment.slru, next).segment == segment) return Truncation::kNone;
  // Members can take up more than half of the circle, so ages are compared.
  const auto age_of = [&](WideEntry entry) { return Steps(segment.slru, entry, next); };
  if (age_of(last) > age_of(OldestInUse(segment.slru))) return Truncation::kLogged;
  // VACUUM removes commit timestamps without flushing the WAL. So a crash can lose the advance of
  // the last database, which allowed it.
  const bool all_but_one = Databases().size() > 1 && Precedes(last, Databases()[1].xid);
  return segment.slru == Slru::kCommitTs && all_but_one ? Truncation::kUnknown : Truncation::kNone;
}

bool Inquiry::ClaimedByHand(PageId page) {
  if (!reset_) reset_ = LastReset(view_);
  const std::optional<ControlFile>& reset = *reset_;
  return reset && (reset->checkpoint == view_.control.checkpoint ||
                   Precedes(EntriesOf(page.segment, page.page, page.page).last, reset->next_xid));
}

const std::vector<Horizon>& Inquiry::Databases() {
  if (!databases_) databases_ = DatabaseHorizons(*view_.folder, view_.data.version, view_.control);
  return *databases_;
}

const RecentWal& Inquiry::Recent() {
  if (!recent_) recent_ = ReadRecentWal(view_);
  return *recent_;
}

}  // namespace clogfs
