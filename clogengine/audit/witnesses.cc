#include "clogengine/audit/witnesses.h"

#include <utility>

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/audit/cluster/last_reset.h"
#include "clogengine/audit/multixacts.h"

namespace clogfs {
namespace {

EntryRange EntriesOn(PageId page) { return EntriesOf(page.segment, page.page, page.page); }

// After a crash, pg_resetwal throws away the WAL that would have filled the last pages, and rows
// may remain that tell of it. Whoever ran it has accepted that loss.
std::set<PageId> GivenUpByReset(const ClusterView& view, const Doubts& doubts) {
  const std::optional<ControlFile> reset = LastReset(view);
  if (!reset) return {};
  std::set<PageId> pages;
  for (PageId page = PageHolding(doubts.slru, NextEntry(*reset, doubts.slru));;) {
    if (page == PageHolding(doubts.slru, doubts.oldest)) return {};
    page = PageHolding(doubts.slru, EntriesOn(page).first - 1);
    const bool in_doubt = doubts.blank.contains(page) || doubts.absent.contains(page);
    if (!in_doubt || !pages.insert(page).second) return pages;
  }
}

// Offsets rise with the multixacts. The next one must follow closely, since an offset is also
// written ahead, for a multixact that may never be made.
bool AMultixactBeginsOn(PageId page, const Doubts& doubts, const ControlFile& control,
                        const ClusterView& view) {
  const EntryRange members = EntriesOn(page);
  Entry first = view.control.oldest_multixact;
  if (!Precedes(first, control.next_multixact)) return false;
  for (Entry count = control.next_multixact - first; count > 0;) {
    const Entry middle = first + count / 2;
    const std::optional<WideEntry> offset = OffsetOf(middle, view);
    if (!offset) return false;
    if (PageHolding(doubts.slru, *offset) == page) {
      const std::optional<WideEntry> end =
          middle + 1 == control.next_multixact ? control.next_member : OffsetOf(middle + 1, view);
      return end && MemberRange{doubts.slru, *offset, *end}.Size() > 0;
    }
    const bool before = doubts.PlaceOf(*offset) < doubts.PlaceOf(members.last);
    first = before ? middle + 1 : first;
    count = before ? count - count / 2 - 1 : count / 2;
  }
  return false;
}

// For each page, the oldest entry that a row tells of. The search ends once all have one.
std::map<PageId, Entry> EntriesInRows(const ClusterView& view, const Doubts& doubts,
                                      const std::set<PageId>& pages, const XidSet& passed_over,
                                      Deadline deadline) {
  std::map<PageId, Entry> found;
  const auto note = [&](std::optional<Entry> entry) {
    if (!entry || doubts.PlaceOf(*entry) >= doubts.PlaceOf(doubts.next)) return;
    if (doubts.slru == Slru::kXact && *entry < kFirstNormalXid) return;
    const PageId page = PageHolding(doubts.slru, *entry);
    if (pages.contains(page) && !passed_over.Contains(*entry)) found.emplace(page, *entry);
  };
  const auto take = [&](const HeapRow& row) {
    if (IsOffsets(doubts.slru)) return note(row.Multixact());
    note(row.CommittedInserter());
    note(row.CommittedDeleter());
  };
  const auto go_on = [&] { return found.size() < pages.size() && !HasPassed(deadline); };
  for (const std::string& path : RelationFiles(*view.folder, view.data.version, deadline)) {
    if (!go_on()) break;
    ForEachRow(*view.folder, path, take, go_on);
  }
  return found;
}

// What came after the redo point may be only in the server's memory, and recovery writes it again.
std::set<PageId> PagesNamedByRows(const ClusterView& view, const Doubts& doubts,
                                  const std::set<PageId>& pages, Deadline deadline) {
  const auto entries_of = [&](const RecentWal& wal) -> const XidSet& {
    return doubts.slru == Slru::kXact ? wal.committed : wal.multixacts;
  };
  const auto start = std::chrono::steady_clock::now();
  RecentWal recent = IsShutDown(view) ? RecentWal{.complete = true} : ReadRecentWal(view, deadline);
  if (!recent.complete) return {};
  // A running server goes on meanwhile, so time is kept for reading the WAL again.
  const auto kept = (std::chrono::steady_clock::now() - start) * (view.server_runs ? 2 : 0) +
                    (deadline - start) / 8;
  const auto found = EntriesInRows(view, doubts, pages, entries_of(recent), deadline - kept);
  if (view.server_runs && !found.empty()) recent = ReadRecentWal(view, deadline);
  std::set<PageId> named;
  for (const auto& [page, entry] : found) {
    if (recent.complete && !entries_of(recent).Contains(entry)) named.insert(page);
  }
  return named;
}

}  // namespace

std::optional<WideEntry> OffsetOf(Entry multixact, const ClusterView& view) {
  const Slru slru = OffsetsSlru(view.data.version);
  const Bytes bytes = view.survey->Read(PageHolding(slru, multixact).segment,
                                        ByteOfOffset(slru, multixact), BytesPerOffset(slru));
  const EntryValue offset = GetEntry(slru, bytes, 0);
  return offset.Empty() ? std::nullopt : std::optional(offset.main);
}

std::set<PageId> Witnesses::Ask(const Doubts& doubts) {
  std::set<PageId> used = doubts.blank;
  used.insert(doubts.absent.begin(), doubts.absent.end());
  std::set<PageId> open = used;
  const auto strike = [](std::set<PageId>& from, const std::set<PageId>& pages) {
    for (const PageId page : pages) from.erase(page);
  };
  const Deadline deadline = std::chrono::steady_clock::now() + time_left_;

  AskSources(doubts, deadline, open);
  // A commit need not have a timestamp: recovery in older releases left some out.
  if (!open.empty() && doubts.slru != Slru::kCommitTs) {
    const std::set<PageId> given_up = GivenUpByReset(view_, doubts);
    const std::optional<ControlFile> reached =
        IsMembers(doubts.slru) ? CheckpointOfTheFiles(view_).counters : std::nullopt;
    if (reached) {
      std::erase_if(open, [&](PageId page) {
        return !given_up.contains(page) && !HasPassed(deadline) &&
               AMultixactBeginsOn(page, doubts, *reached, view_);
      });
    }
    if (!open.empty()) {
      ReadEarlierWal(view_, deadline - time_left_ / 2, [&](const std::set<PageId>& pages) {
        strike(open, pages);
        return !open.empty();
      });
    }
    std::set<PageId> for_rows = open;
    strike(for_rows, given_up);
    if (!for_rows.empty() && !IsMembers(doubts.slru)) {
      strike(open, PagesNamedByRows(view_, doubts, for_rows, deadline));
    }
  }
  time_left_ = deadline - std::min(deadline, std::chrono::steady_clock::now());
  strike(used, open);
  return used;
}

void Witnesses::AskSources(const Doubts& doubts, Deadline deadline, std::set<PageId>& open) {
  try {
    if (!std::exchange(sources_tried_, true)) sources_.emplace(view_, open_store_);
  } catch (const std::system_error&) {
    return;  // A trash that cannot be listed proves nothing.
  }
  if (!sources_ || IsUnrecoveredBackup(view_)) return;
  if (doubts.slru == Slru::kCommitTs && HasBeenInRecovery(view_.control)) return;
  std::erase_if(open, [&](PageId page) {
    const std::optional<Offer> offer =
        HasPassed(deadline) ? std::nullopt : sources_->Find(page, false);
    if (!offer) return false;
    const std::optional<ControlFile>& then = offer->saved_under;
    if (then && !disowned_.contains(then->checkpoint)) {
      disowned_[then->checkpoint] = WalDisowns(view_, *then);
    }
    if (then && disowned_[then->checkpoint]) return false;
    return doubts.absent.contains(page) || HeldSomethingFinal(page, *offer);
  });
}

// A commit that came after the source's last checkpoint may be of a future that a restore
// discarded.
bool Witnesses::HeldSomethingFinal(PageId page, const Offer& offer) {
  const std::optional<ControlFile>& then = offer.saved_under;
  if (IsBlank(offer.image) || !then || then->timeline != view_.control.timeline) return false;
  if (page.segment.slru != Slru::kXact) return true;
  const Xid ended_before =
      then->state == ClusterState::kShutDown ? then->next_xid : then->oldest_active_xid;
  const Xid first = EntriesOn(page).first;
  for (uint32_t place = 0; ended_before != 0 && place < EntriesPerPage(Slru::kXact); ++place) {
    const bool committed = (offer.image[place / 4] >> place % 4 * 2 & 3) == 1;
    if (committed) return Precedes(first + place, ended_before);
  }
  return false;
}

}  // namespace clogfs
