#include "clogengine/pg/wal/wal_walker.h"

#include <fmt/core.h>

#include "clogengine/base/encoding.h"
#include "clogengine/base/jobs.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/wal_layout.h"
#include "clogengine/pg/wal/wal_seam.h"

namespace clogfs {
namespace {

// A run that has more to tell than this is read twice instead.
constexpr uint64_t kMostRunBytesHeld = 16 * kMiB;
constexpr size_t kMostEarlyRuns = 5;
// A restore command cannot be asked what it has, so only so many absent segments are looked past.
constexpr int kLongestWalGap = 16;

template <typename Take>
void Pass(const WalRecord& record, const Take& take) try {
  take(record);
} catch (const Malformed& error) {
  // Its CRC holds, so this is no damage. To go on would take a commit for a crash.
  throw Problem("cannot understand the WAL record at " + wal::LocationText(record.start),
                fmt::format("It is sound, but {}.", error.what()),
                "The server may be a fork of PostgreSQL, with a WAL of its own.");
}

void Pass(const WalRecord& record, WalOrigin origin, WalListener& listener) {
  Pass(record, [&](const WalRecord& one) { listener.Take(one, origin); });
}

}  // namespace

// Records that are held back until their run has proved to lead into the chain.
struct WalWalker::Run {
  void Hold(const WalRecord& record, PostgresVersion version) {
    is_idle &= record.xid == 0;
    if (const auto next = is_idle ? NextXidIn(record, version) : std::nullopt) next_xid = next;
    if (first == 0) {
      first = record.start;
      link = record.previous;
      records.reserve(kMostRunBytesHeld / sizeof record);  // Only what is used takes memory.
    }
    if (overflowed) return;
    if (MayTellOfSlrus(record)) {
      records.push_back(record);
      bodies += record.body;
      overflowed = record.bytes_beyond > 0;
    } else if (record.xid != 0 && (active.empty() || active.back() != record.xid)) {
      active.push_back(record.xid);
    }
    overflowed |= bodies.size() + records.size() * sizeof record + active.size() * sizeof(Xid) >
                  kMostRunBytesHeld;
  }

  WalLocation first = 0;
  WalLocation link = 0;
  bool is_idle = true;
  std::optional<Xid> next_xid;
  bool overflowed = false;
  std::vector<WalRecord> records;  // Only the sizes of their bodies count.
  Bytes bodies;
  std::vector<Xid> active;
};

// The records that begin in a segment, read before the chain has come down to it.
struct WalWalker::EarlyRun {
  Run run;
  std::array<std::optional<WalFileId>, 2> files;  // Its own, and that of the next segment.
  WalLocation next = 0;                           // The record that follows them. 0 if none does.
  WalLocation last = 0;
};

// A standby keeps the next XID in its pg_control ahead of the checkpoint's.
bool IsCheckpointOf(const ControlFile& record, const ControlFile& control) {
  return record.checkpoint == control.checkpoint && record.redo == control.redo &&
         record.timeline == control.timeline && record.checkpoint_time == control.checkpoint_time &&
         record.next_multixact == control.next_multixact &&
         record.next_member == control.next_member &&
         record.oldest_active_xid == control.oldest_active_xid &&
         (control.state == ClusterState::kShutDown ? record.FullNextXid() == control.FullNextXid()
                                                   : record.FullNextXid() <= control.FullNextXid());
}

WalWalker::WalWalker(const RecoveryStart& start, const WalArchives& archives, const Budget& budget,
                     WalReader::Complaint complain)
    : start_(start),
      archives_(start.version < kPostgres95 ? WalArchives() : archives),
      budget_(budget),
      complain_(std::move(complain)),
      reader_(archives_, start.control, start.timeline, complain_) {}

WalReader WalWalker::OwnReader(uint32_t timeline) const {
  return {archives_.empty() ? archives_ : WalArchives{archives_.front()}, start_.control, timeline};
}

std::optional<ControlFile> WalWalker::CheckpointIn(const std::optional<WalRecord>& record) const
    try {
  return record ? DecodeCheckpoint(*record, start_.version) : std::nullopt;
} catch (const Malformed&) {
  return std::nullopt;
}

bool WalWalker::IsAnchor(const WalRecord& record) const {
  const std::optional<ControlFile> checkpoint = CheckpointIn(record);
  return checkpoint && IsCheckpointOf(*checkpoint, start_.control);
}

// Reading the clock takes longer than reading a record, so it is read once for each MiB.
std::optional<WalRecord> WalWalker::Next(WalReader& reader) {
  const WalLocation from = reader.position();
  std::optional<WalRecord> record = reader.Next();
  if (record && from / kMiB != record->end / kMiB) {
    budget_.Show("WAL", bytes_read_ += (record->end / kMiB - from / kMiB) * kMiB);
    chain_.out_of_time |= budget_.IsSpent();
  }
  if (chain_.out_of_time) record.reset();
  return record;
}

void WalWalker::Replay(WalListener& listener, bool only_what_is_sure) {
  if (reader_.segment_bytes() == 0) return;
  Follow(start_.timeline, start_.redo, listener, only_what_is_sure);
  if (only_what_is_sure) return;
  if (!chain_.Anchored()) Follow(start_.timeline, start_.control.checkpoint, listener, false);
  if (chain_.Anchored()) listener.ChainBeginsAt(chain_.start, 0);
  // A standby can follow a new timeline for a while before pg_control says so.
  const uint32_t newest = NewestTimeline(*archives_.front());
  if (newest > start_.timeline) Follow(newest, start_.redo, listener, false);
  chain_.has_own_end = chain_.Anchored() && !start_.may_stop_early && !chain_.out_of_time;
  chain_.has_all_recent &= !chain_.out_of_time;
}

void WalWalker::Follow(uint32_t timeline, WalLocation from, WalListener& listener,
                       bool only_what_is_sure) {
  const ControlFile& control = start_.control;
  WalReader own = OwnReader(timeline);
  own.Seek(from);
  WalOrigin origin{timeline == start_.timeline ? WalOrigin::kBeforeCheckpoint
                                               : WalOrigin::kMayReplay};
  // A standby cannot log the end of a backup. Its minRecoveryPoint stands for that.
  bool backup_ended = start_.backup_start == 0 || start_.backup_of_standby;
  while (const std::optional<WalRecord> record = Next(own)) {
    if (origin.tie == WalOrigin::kBeforeCheckpoint && record->start >= control.checkpoint) {
      origin.tie = IsAnchor(*record) ? WalOrigin::kSureToReplay : WalOrigin::kMayReplay;
      if (origin.tie == WalOrigin::kSureToReplay) {
        chain_.start = record->start;
        chain_.has_redo = from == start_.redo;
        chain_.link = record->previous;
      }
    } else if (origin.tie == WalOrigin::kSureToReplay && start_.may_stop_early &&
               record->end > control.min_recovery_point) {
      origin.tie = WalOrigin::kMayReplay;
    }
    if (origin.tie == WalOrigin::kMayReplay && only_what_is_sure) return;
    Pass(*record, origin, listener);
    if (origin.tie == WalOrigin::kSureToReplay) chain_.end = record->end;
    backup_ended = backup_ended || DecodeBackupEnd(*record) == start_.backup_start;
  }
  chain_.has_all_recent |= from == start_.redo && backup_ended &&
                           own.position() > std::max(from, control.checkpoint) &&
                           own.position() >= control.min_recovery_point;
}

void WalWalker::WalkBack(WalListener& listener, const std::function<bool()>& wants_more) {
  std::optional<Ahead<EarlyRun>> early;
  WalLocation early_segment = 0;  // The one that it gives next.
  while (reader_.segment_bytes() != 0 && chain_.gap.empty() &&
         (!chain_.Anchored() || (chain_.link != 0 && wants_more()))) {
    // One record can fill many segments, and each must be there.
    const WalLocation first =
        SegmentOf(chain_.Anchored() ? chain_.link : start_.control.checkpoint);
    WalLocation segment = SegmentOf(LinkTarget());
    while (segment > first && reader_.FileFor(segment)) segment -= reader_.segment_bytes();
    if (segment == first && chain_.Anchored() && Jobs() > 1) {
      const uint64_t size = reader_.segment_bytes();
      const WalLocation top = std::min(segment, SegmentOf(chain_.start) - size);
      if (!early || early_segment != top) {
        early.emplace(top / size + 1, kMostEarlyRuns,
                      [=, this, reader = reader_.ForAnotherThread()](size_t back) {
                        return ReadEarly(reader, top - back * size);
                      });
      }
      early_segment = top == segment ? top - size : top;
      if (top == segment && LinkEarly(early->Take(), segment, listener)) continue;
    }
    const bool linked = segment == first && !chain_.out_of_time && LinkSegment(segment, listener);
    if (chain_.out_of_time) return;
    if (!linked) BreakOffAt(segment, listener);
  }
}

WalWalker::EarlyRun WalWalker::ReadEarly(WalReader reader, WalLocation segment) const {
  const WalLocation end = segment + reader.segment_bytes();
  EarlyRun early{.files = {reader.FileFor(segment)}};
  reader.Seek(segment);
  while (early.next == 0 && !early.run.overflowed) {
    const std::optional<WalRecord> record = reader.Next();
    if (!record) break;
    if (record->start < end) {
      early.run.Hold(*record, start_.version);
    } else if (record->start < end + reader.segment_bytes()) {
      early.next = record->start;
      early.last = record->previous;
    } else {
      break;
    }
  }
  early.files[1] = reader.FileFor(end);
  return early;
}

// Only if it is just what a reading now would give. All else, and each complaint, is left to that.
bool WalWalker::LinkEarly(EarlyRun early, WalLocation segment, WalListener& listener) {
  const uint64_t size = reader_.segment_bytes();
  chain_.out_of_time |= budget_.IsSpent();
  if (chain_.out_of_time || early.next != chain_.start || early.last != chain_.link ||
      chain_.start == start_.control.checkpoint || early.run.first == 0 ||
      early.files[1] != reader_.FileFor(segment + size) ||
      early.files[0] != reader_.FileFor(segment) || !MayJoin(early.run, early.files[0]->archive))
    return false;
  budget_.Show("WAL", bytes_read_ += size);
  Join(early.run, early.files[0]->archive, listener);
  return true;
}

// Tries each file for the segment in turn.
bool WalWalker::LinkSegment(WalLocation segment, WalListener& listener) {
  for (; const std::optional<WalFileId> file = reader_.FileFor(segment);
       reader_.PassOver(segment)) {
    if (Link(segment, file->archive, listener)) return true;
    if (chain_.out_of_time) break;
    // A promotion leaves the old timeline's last segment under such a name.
    if (file->name.ends_with(".partial") || !complain_) continue;
    const WalLocation at = std::min(reader_.position(), segment + reader_.segment_bytes());
    complain_(
        *file,
        fmt::format("breaks off at {}: it is torn or cut short, or is of another line of history",
                    wal::LocationText(at)),
        false);
  }
  return false;
}

// What follows a tear still leads into the chain.
void WalWalker::BreakOffAt(WalLocation segment, WalListener& listener) {
  gap_segment_ = segment;
  chain_.gap = reader_.SegmentName(segment);
  for (const std::shared_ptr<WalArchive>& archive : archives_) {
    for (const std::string& name : archive->SegmentNames())
      chain_.more_beyond_gap |= name < chain_.gap;
  }
  const WalLocation end = std::min(LinkTarget() + 1, segment + reader_.segment_bytes());
  for (reader_.Reconsider(segment); const std::optional<WalFileId> file = reader_.FileFor(segment);
       reader_.PassOver(segment)) {
    for (WalLocation from = segment; from < end; from = PageAfter(from)) {
      if (Link(from, file->archive, listener)) return;
    }
  }
}

WalLocation WalWalker::SegmentOf(WalLocation location) const {
  return location - location % reader_.segment_bytes();
}

// Where to try again after a run from `from` has broken off.
WalLocation WalWalker::PageAfter(WalLocation from) const {
  return (std::max(from, reader_.position()) / reader_.page_bytes() + 1) * reader_.page_bytes();
}

WalLocation WalWalker::LinkTarget() const {
  return chain_.Anchored() ? chain_.start : start_.control.checkpoint;
}

bool WalWalker::Link(WalLocation from, size_t archive, WalListener& listener) {
  const WalOrigin origin{WalOrigin::kEarlier, archive};
  Run run;
  if (!ReadRun(from, [&](const WalRecord& record) { run.Hold(record, start_.version); }) ||
      run.first == 0 || !MayJoin(run, archive))
    return false;
  if (run.overflowed) {
    if (!ReadRun(from, [&](const WalRecord& record) { Pass(record, origin, listener); })) {
      if (chain_.out_of_time) return false;
      throw Problem("the WAL changed while it was read", "", "Run the command again.");
    }
    run = {run.first, run.link};
  }
  if (!chain_.Anchored()) chain_.end = reader_.position();
  Join(run, archive, listener);
  return true;
}

void WalWalker::Join(Run& run, size_t archive, WalListener& listener) {
  ByteView bodies = run.bodies;
  for (WalRecord& record : run.records) {
    record.body = bodies.substr(0, record.body.size());
    bodies.remove_prefix(record.body.size());
    Pass(record, {WalOrigin::kEarlier, archive}, listener);
  }
  for (const Xid xid : run.active) listener.TakeActive(xid, archive);
  chain_.start = run.first;
  chain_.link = run.link;
  first_archive_ = archive;
  listener.ChainBeginsAt(chain_.start, archive);
}

// A record that spans the seam ties both sides with its CRC.
bool WalWalker::MayJoin(const Run& run, size_t archive) const {
  const WalLocation segment = SegmentOf(chain_.start);
  const bool is_spanned = run.first < segment && chain_.start > segment + wal::kLongHeaderBytes;
  if (!chain_.Anchored() || archive == first_archive_ || is_spanned) return true;
  const auto seek = [&](WalReader& reader, size_t wanted) {
    while (reader.FileFor(segment) && reader.FileFor(segment)->archive != wanted)
      reader.PassOver(segment);
    reader.Seek(chain_.start);
    return reader.FileFor(segment) ? &reader : nullptr;
  };
  WalReader ours(archives_, start_.control, start_.timeline);
  WalReader theirs = ours;
  seek(ours, first_archive_);
  return SeamHolds(ours, seek(theirs, archive), segment + reader_.segment_bytes(),
                   run.is_idle ? run.next_xid : std::nullopt, start_.version);
}

// Whether the records from there on end where the chain begins. While there is no chain, they must
// end with the checkpoint's, which is then passed on too.
bool WalWalker::ReadRun(WalLocation from, const std::function<void(const WalRecord&)>& take) {
  const WalLocation target = LinkTarget();
  reader_.Seek(from);
  while (const std::optional<WalRecord> record = Next(reader_)) {
    if (record->start > target) break;
    if (record->start == start_.control.checkpoint && !IsAnchor(*record)) break;
    if (record->start == target && chain_.Anchored()) return record->previous == chain_.link;
    take(*record);
    if (record->start == target) return true;
  }
  return false;
}

void WalWalker::WalkBeyondGap(WalListener& listener) {
  int absent = 0;
  for (WalLocation segment = gap_segment_; segment > 0 && absent <= kLongestWalGap;
       segment -= reader_.segment_bytes()) {
    reader_.Reconsider(segment);
    absent = reader_.FileFor(segment) ? 0 : absent + 1;
    const WalLocation end =
        absent > 0 ? 0 : std::min(LinkTarget(), segment + reader_.segment_bytes());
    for (WalLocation from = segment; from < end; from = PageAfter(from)) {
      reader_.Seek(from);
      for (auto record = Next(reader_); record && record->start < end; record = Next(reader_)) {
        Pass(*record, {WalOrigin::kBeyondGap}, listener);
        // Before pg_resetwal, the counters may have been anywhere.
        if (record->previous == 0) absent = kLongestWalGap + 1;
      }
    }
  }
}

bool WalWalker::Reread(WalLocation from, const std::function<void(const WalRecord&)>& take) {
  if (!chain_.Anchored() || from < chain_.start) return false;
  for (reader_.Seek(from); reader_.position() < chain_.end;) {
    const std::optional<WalRecord> record = Next(reader_);
    if (!record) return false;
    Pass(*record, take);
  }
  return true;
}

std::optional<ControlFile> WalWalker::CheckpointAt(WalLocation location) {
  WalReader own = OwnReader(start_.timeline);
  own.Seek(location);
  return CheckpointIn(own.Next());
}

bool WalWalker::Disowns(const ControlFile& earlier) {
  WalReader own = OwnReader(start_.timeline);
  own.Seek(earlier.checkpoint - earlier.checkpoint % std::max<uint64_t>(own.page_bytes(), 1));
  std::optional<WalRecord> record = own.Next();
  while (record && record->start < earlier.checkpoint) record = own.Next();
  const std::optional<ControlFile> found = CheckpointIn(record);
  return record && !(found && IsCheckpointOf(*found, earlier));
}

std::optional<ControlFile> WalWalker::LastReset() {
  WalReader own = OwnReader(start_.timeline);
  own.Seek(own.OutermostSegment(false).value_or(0));
  const std::optional<WalRecord> record = own.Next();
  return record && record->previous == 0 ? CheckpointIn(record) : std::nullopt;
}

}  // namespace clogfs
