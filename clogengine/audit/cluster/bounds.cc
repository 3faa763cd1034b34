#include "clogengine/audit/cluster/bounds.h"

namespace clogfs {
namespace {

// How far before the next XID pg_resetwal -x used to put the oldest.
constexpr uint32_t kGuessedXidAge = 2'000'000'000 - kFirstNormalXid;

// 160 GiB of members. A longer way back to the oldest is a jump by pg_resetwal, or a wrong offset,
// and too long to go through page by page.
constexpr uint64_t kMostMembersInUse = uint64_t{1} << 35;

// From `first` up to `end`, which does not count.
std::vector<NeededSegment> SegmentsHolding(Slru slru, WideEntry first, WideEntry end) {
  std::vector<NeededSegment> segments;
  for (uint64_t left = Steps(slru, first, end); left > 0;) {
    const PageId page = PageHolding(slru, first);
    if (segments.empty() || segments.back().number != page.segment.number) {
      segments.push_back({page.segment.number});
    }
    segments.back().pages.set(page.page);
    const uint64_t on_page = EntriesOf(page.segment, page.page, page.page).last - first + 1;
    left -= std::min(left, on_page);
    first = Wrapped(slru, first + on_page);
  }
  return segments;
}

Need Between(Slru slru, WideEntry oldest, WideEntry next) {
  const bool open = next % EntriesPerPage(slru) != 0;
  const WideEntry first = oldest == next && open ? next - 1 : oldest;
  return {SegmentsHolding(slru, first, next), open, false, oldest != next};
}

}  // namespace

bool OldestXidIsAGuess(const ControlFile& control) {
  return control.oldest_xid_database == 0 && !Precedes(control.next_xid, control.oldest_xid) &&
         control.next_xid - control.oldest_xid >= kGuessedXidAge;
}

Need NeedOf(const ControlFile& control, Slru slru, std::optional<WideEntry> oldest_member) {
  if (IsMembers(slru)) {
    const WideEntry end = control.next_member;
    const bool is_known = oldest_member && Steps(slru, *oldest_member, end) <= kMostMembersInUse;
    return Between(slru, is_known ? *oldest_member : end, end);
  }
  const Entry next = NextEntry(control, slru);
  // An oldest that lies ahead of the next would otherwise ask for most of the number space.
  const auto at_most_next = [&](Entry oldest) { return Precedes(next, oldest) ? next : oldest; };
  if (IsOffsets(slru)) return Between(slru, at_most_next(control.oldest_multixact), next);
  if (slru == Slru::kCommitTs) {
    const Xid oldest = control.oldest_commit_ts_xid;
    // pg_resetwal takes any number.
    const Xid newest =
        Precedes(control.newest_commit_ts_xid, next) ? control.newest_commit_ts_xid : next - 1;
    // The two start out equal, with nothing recorded, and VACUUM may move the oldest past.
    const bool any = oldest != 0 && Follows(newest, oldest);
    if (!control.tracks_commit_ts || !any) return {};
    // A server that starts makes the last page if it is not there.
    return {SegmentsHolding(slru, oldest, newest + 1), false, false, true};
  }
  // After a wraparound the counter jumps to 3, and only handing that out makes the first page.
  const Xid oldest = at_most_next(control.oldest_xid);
  if (next == kFirstNormalXid) return Between(slru, oldest == next ? 0 : oldest, 0);
  const bool guessed = OldestXidIsAGuess(control);
  const bool before_the_start = guessed && WidenXid(control, oldest) < 0;
  Need need = Between(slru, before_the_start ? kFirstNormalXid : oldest, next);
  need.oldest_is_a_guess = guessed;
  return need;
}

int64_t WidenXid(const ControlFile& control, Xid xid) {
  return static_cast<int64_t>(control.FullNextXid()) + Distance(control.next_xid, xid);
}

}  // namespace clogfs
