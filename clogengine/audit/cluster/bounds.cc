#include "clogengine/audit/cluster/bounds.h"

#include <cstdio>

#include "clogengine/audit/cluster/notes.h"
#include "clogengine/pg/wal/recent_wal.h"

namespace clogfs {
namespace {

// How far before the next XID pg_resetwal -x used to put the oldest.
constexpr uint32_t kGuessedXidAge = 2'000'000'000 - kFirstNormalXid;
// 160 GiB of members. A longer way back to the oldest is a jump by pg_resetwal, or a wrong offset,
// and too long to go through page by page.
constexpr uint64_t kMostMembersInUse = uint64_t{1} << 35;

// The 64-bit XID that is nearest to the next one. Negative if it would be before the first.
int64_t WidenXid(const ControlFile& control, Xid xid) {
  return static_cast<int64_t>(control.FullNextXid()) + Distance(control.next_xid, xid);
}

bool OldestXidIsAGuess(const ControlFile& control) {
  return control.oldest_xid_database == 0 && !Precedes(control.next_xid, control.oldest_xid) &&
         control.next_xid - control.oldest_xid >= kGuessedXidAge;
}

// From `first` up to `end`, which does not count.
std::vector<NeededSegment> SegmentsHolding(Slru slru, WideEntry first, WideEntry end) {
  std::vector<NeededSegment> segments;
  for (uint64_t left = Steps(slru, first, end); left > 0;) {
    const PageId page = PageHolding(slru, first);
    if (segments.empty() || segments.back().number != page.segment.number) {
      segments.push_back({page.segment.number});
    }
    segments.back().pages.set(page.page);
    const uint64_t on_page = EntriesOn(page).last - first + 1;
    left -= std::min(left, on_page);
    first = Wrapped(slru, first + on_page);
  }
  return segments;
}

SlruBounds Between(Slru slru, WideEntry oldest, WideEntry next) {
  const bool open = next % EntriesPerPage(slru) != 0;
  const WideEntry first = oldest == next && open ? next - 1 : oldest;
  return {oldest, oldest, next, SegmentsHolding(slru, first, next), open};
}

// The label on a live server is for another's use. Recovery moves a backup's into pg_control.
RecoveryStart StartOf(const ClusterView& view, const std::optional<Bytes>& label) {
  const ControlFile& control = view.control;
  RecoveryStart start{.version = view.data.version,
                      .control = control,
                      .may_stop_early = label || AsksForArchiveRecovery(*view.folder) ||
                                        control.state == ClusterState::kInArchiveRecovery ||
                                        control.state == ClusterState::kShutDownInRecovery,
                      .backup_start = control.backup_start,
                      .backup_of_standby = control.backup_end != 0};
  if (!label) return start;
  const auto scan = [&](const std::string& heading, const char* format) {
    std::array<unsigned, 2> numbers{};
    const size_t at = std::min(label->find(heading), label->size());
    std::sscanf(label->c_str() + at, (heading + format).c_str(), numbers.data(), &numbers[1]);
    return WalLocation{numbers[0]} << 32 | numbers[1];
  };
  start.backup_start = scan("START WAL LOCATION:", "%X/%X");
  start.redo = std::min(control.redo, start.backup_start);
  start.checkpoint = scan("CHECKPOINT LOCATION:", "%X/%X");
  start.timeline = std::max<uint32_t>(start.timeline, scan("(file ", "%8X") >> 32);
  start.backup_of_standby = label->find("BACKUP FROM: standby") != Bytes::npos;  // Or pg_rewind.
  return start;
}

// Replay puts the next XID of each checkpoint that it passes into pg_control, long before a
// restartpoint has written those pages. Recovery goes by the record.
std::optional<ControlFile> CheckpointOfTheFiles(const Bounds& bounds,
                                                const std::optional<ControlFile>& record) {
  ControlFile control = bounds.start.control;
  if (bounds.shut_down) return control;
  if (bounds.control_is_ahead || (record && IsCheckpointOf(*record, control))) return record;
  control.state = ClusterState::kInProduction;  // Only the record tells a shutdown's from another.
  return control;
}

// Those that VACUUM goes by. One that may be dead counts if it has a folder.
std::vector<Database> DatabasesByAge(Directory& data, PostgresVersion version,
                                     const ControlFile& control) {
  std::vector<Database> by_age;
  const auto all = Catalogs(data, version, control).Databases();
  for (const auto& [oid, database] : all) {
    if (all.whole && database.horizon.xid >= kFirstNormalXid &&
        (database.rank.first == Liveness::kLive ||
         !ReadIfPossible(data, database.folder + "/PG_VERSION", 0, 1).empty())) {
      by_age.push_back(database);
    }
  }
  std::ranges::sort(by_age, {},
                    [&](const Database& one) { return WidenXid(control, one.horizon.xid); });
  return by_age;
}

// The oldest that any database has, within what pg_control says.
Entry OldestInUse(const std::vector<Database>& databases, Entry Horizon::*of, Entry oldest,
                  Entry next) {
  Entry least = databases.empty() ? oldest : next;
  for (const Database& one : databases) {
    if (Precedes(one.horizon.*of, least)) least = one.horizon.*of;
  }
  return Precedes(oldest, least) ? least : oldest;
}

WideEntry SoundOffsetOf(const ClusterView& view, Entry multixact) {
  if (!Precedes(multixact, view.control.next_multixact)) return view.control.next_member;
  const PageId page = PageHolding(OffsetsSlru(view.data.version), multixact);
  return view.survey->InspectOne(page.segment).Unsound()[page.page] ? 0 : OffsetOf(view, multixact);
}

}  // namespace

SlruBounds BoundsOf(const ControlFile& control, Slru slru, WideEntry oldest_member) {
  const WideEntry next = NextEntry(control, slru);
  if (IsMembers(slru)) {
    const bool is_known =
        oldest_member != 0 && Steps(slru, oldest_member, next) <= kMostMembersInUse;
    return Between(slru, is_known ? oldest_member : next, next);
  }
  // An oldest that lies ahead of the next would otherwise ask for most of the number space.
  const auto at_most_next = [&](Entry oldest) { return Precedes(next, oldest) ? next : oldest; };
  if (IsOffsets(slru)) return Between(slru, at_most_next(control.oldest_multixact), next);
  if (slru == Slru::kCommitTs) {
    const Xid oldest = control.oldest_commit_ts_xid;
    // pg_resetwal takes any number.
    const Xid newest =
        Precedes(control.newest_commit_ts_xid, next) ? control.newest_commit_ts_xid : next - 1;
    // The two start out equal, with nothing recorded, and VACUUM may move the oldest past. A server
    // that starts makes the last page if it is not there.
    const bool any = control.tracks_commit_ts && oldest != 0 && Follows(newest, oldest);
    return {oldest, oldest, next, SegmentsHolding(slru, oldest, any ? newest + 1 : oldest)};
  }
  const Xid oldest = at_most_next(control.oldest_xid);
  // After a wraparound the counter jumps to 3, and only handing that out makes the first page.
  if (next == kFirstNormalXid)
    return {oldest, oldest, next, SegmentsHolding(slru, oldest == next ? 0 : oldest, 0)};
  const bool before_the_start = OldestXidIsAGuess(control) && WidenXid(control, oldest) < 0;
  return Between(slru, before_the_start ? kFirstNormalXid : oldest, next);
}

ControlFile WithTrueOldestXid(const ControlFile& control, Directory& data,
                              PostgresVersion version) {
  ControlFile mended = control;
  if (!OldestXidIsAGuess(control)) return mended;
  mended.oldest_xid = OldestInUse(DatabasesByAge(data, version, control), &Horizon::xid,
                                  control.oldest_xid, control.next_xid);
  return mended;
}

Bounds FindBounds(const ClusterView& view) {
  Directory& data = *view.folder;
  const PostgresVersion version = view.data.version;
  const ClusterState state = view.control.state;
  const auto label = view.server_runs ? std::nullopt : ReadIfPresent(data, "backup_label");
  Bounds bounds{.start = StartOf(view, label),
                .control = WithTrueOldestXid(view.control, data, version),
                .server_runs = view.server_runs,
                .shut_down = state == ClusterState::kShutDown && !view.server_runs && !label,
                .is_backup = label.has_value(),
                .control_is_ahead = bounds.start.checkpoint != view.control.checkpoint,
                .oldest_is_a_guess = OldestXidIsAGuess(view.control),
                .was_in_recovery = label || view.control.timeline > 1 ||
                                   state == ClusterState::kInArchiveRecovery ||
                                   state == ClusterState::kShutDownInRecovery,
                .databases = DatabasesByAge(data, version, view.control),
                .prepared = PreparedOnDisk(data)};
  for (const auto& [xid, path] : bounds.prepared) {
    if (!bounds.oldest_prepared || Precedes(xid, *bounds.oldest_prepared))
      bounds.oldest_prepared = xid;
  }
  const Budget unlimited;
  WalWalker wal(bounds.start, OwnWal(data, version), unlimited);
  const std::optional<ControlFile> record = wal.CheckpointAt(bounds.start.checkpoint);
  bounds.wal_has_checkpoint = record.has_value();
  bounds.checkpoint = CheckpointOfTheFiles(bounds, record);
  bounds.last_reset = wal.LastReset();
  if (!bounds.last_reset) bounds.last_reset = NotedReset(view);

  ControlFile& control = bounds.control;
  if (!bounds.control_is_ahead) {
    control.next_xid = bounds.checkpoint->next_xid;
    control.next_xid_epoch = bounds.checkpoint->next_xid_epoch;
  }
  const Entry multixact = OldestInUse(bounds.databases, &Horizon::multixact,
                                      control.oldest_multixact, control.next_multixact);
  for (const Slru slru : SlrusOf(version)) {
    SlruBounds& of = bounds.slrus[slru];
    of = BoundsOf(control, slru,
                  IsMembers(slru) ? SoundOffsetOf(view, control.oldest_multixact) : 0);
    if (HoldsXids(slru)) {
      of.oldest_in_use =
          OldestInUse(bounds.databases, &Horizon::xid, control.oldest_xid, control.next_xid);
    } else if (const WideEntry oldest =
                   IsOffsets(slru) ? multixact : SoundOffsetOf(view, multixact)) {
      of.oldest_in_use = oldest;
    }
  }
  return bounds;
}

PageSet SlruBounds::NeededOf(SegmentId segment) const {
  if (needed.empty()) return {};
  const SegmentNumber names = PageHolding(segment.slru, LastEntry(segment.slru)).segment.number + 1;
  const uint64_t place = (segment.number + names - needed.front().number) % names;
  // Members can go nearly all the way round, and so end in the segment where they began.
  return (place < needed.size() ? needed[place].pages : PageSet()) |
         (needed.back().number == segment.number ? needed.back().pages : PageSet());
}

bool Bounds::IsSettled(Slru slru, WideEntry entry) const {
  if (shut_down) return true;
  return checkpoint && HadEnded(*checkpoint, slru, entry) &&
         (!HoldsXids(slru) || !oldest_prepared || Precedes(entry, *oldest_prepared));
}

// In the first epoch nothing lies before the start, so a large XID is yet to come.
uint64_t Bounds::FullXid(GivenXid given) const {
  const int64_t nearest = WidenXid(control, given.xid);
  return given.epoch ? uint64_t{*given.epoch} << 32 | given.xid : nearest < 0 ? given.xid : nearest;
}

bool Bounds::HasPlace(GivenXid given) const {
  return static_cast<int64_t>(FullXid(given)) == WidenXid(control, given.xid);
}

}  // namespace clogfs
