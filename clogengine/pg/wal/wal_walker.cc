#include "clogengine/pg/wal/wal_walker.h"

#include <fmt/core.h>

#include "clogengine/audit/wal_scan.h"
#include "clogengine/base/encoding.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/recent_wal.h"
#include "clogengine/pg/wal/wal_records.h"

namespace clogfs {
namespace {

// A run that has more to tell than this is read twice instead.
constexpr uint64_t kMostRunBytesHeld = 16 * kMiB;
// A restore command cannot be asked what it has, so only so many absent segments are looked past.
constexpr int kLongestWalGap = 16;

WalArchives ArchivesOf(const std::vector<NamedArchive>& named) {
  WalArchives archives;
  for (const NamedArchive& one : named) archives.push_back(one.archive);
  return archives;
}

uint32_t OwnTimeline(const ClusterView& view) {
  const std::optional<BackupLabel> label = ReadBackupLabel(*view.folder);
  return std::max(TimelineOf(view.control), label ? label->timeline : 0);
}

}  // namespace

// Records that are held back until their run has proved to lead into the chain.
struct WalHistory::Run {
  void Hold(const WalRecord& record) {
    if (first == 0) {
      first = record.start;
      link = record.previous;
    }
    if (overflowed) return;
    if (MayTellOfSlrus(record)) {
      records.push_back(record);
      bodies += record.body;
    } else if (record.xid != 0 && (active.empty() || active.back() != record.xid)) {
      active.push_back(record.xid);
    }
    overflowed = bodies.size() + records.size() * sizeof record + active.size() * sizeof(Xid) >
                 kMostRunBytesHeld;
  }

  WalLocation first = 0;
  WalLocation link = 0;
  bool overflowed = false;
  std::vector<WalRecord> records;  // Only the sizes of their bodies count.
  Bytes bodies;
  std::vector<Xid> active;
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

WalHistory::WalHistory(const ClusterView& view, std::vector<NamedArchive> archives,
                       PassedOverList& passed_over, Meter meter)
    : view_(view),
      archives_(std::move(archives)),
      passed_over_(passed_over),
      meter_(std::move(meter)),
      reader_(view.data.version < kPostgres95 ? WalArchives() : ArchivesOf(archives_), view.control,
              OwnTimeline(view), std::bind_front(&WalHistory::Complain, this)) {}

WalChain WalHistory::Walk(WalListener& listener) {
  if (view_.data.version < kPostgres95 || reader_.segment_bytes() == 0) return chain_;
  ReadForward(listener);
  const uint64_t segment_bytes = reader_.segment_bytes();
  size_t archive = 0;
  for (WalLocation segment = view_.control.checkpoint / segment_bytes * segment_bytes;;
       segment -= segment_bytes) {
    std::optional<size_t> linked = LinkSegment(segment, listener);
    const bool whole = linked.has_value();
    if (!whole) linked = LinkEndOfSegment(segment, listener);
    archive = linked.value_or(archive);
    const bool is_first = chain_.Anchored() && (link_ == 0 || segment == 0);
    const bool at_hand = whole && !is_first && IsInAFolder(segment - segment_bytes);
    const bool wanted = !chain_.Anchored() || listener.WantsEarlier(chain_.start, archive, at_hand);
    if (is_first) break;
    if (!whole) {
      chain_.gap = reader_.SegmentName(segment);
      gap_segment_ = segment;
      chain_.more_beyond_gap = HasAnyBefore(segment);
      break;
    }
    chain_.stopped_early = !wanted;
    if (!wanted) break;
  }
  return chain_;
}

bool WalHistory::IsAnchor(const WalRecord& record) const {
  try {
    const std::optional<ControlFile> checkpoint = DecodeCheckpoint(record, view_.data.version);
    return checkpoint && IsCheckpointOf(*checkpoint, view_.control);
  } catch (const Malformed&) {
    return false;
  }
}

void WalHistory::ReadForward(WalListener& listener) {
  const ControlFile& control = view_.control;
  WalReader own({archives_.front().archive}, control, OwnTimeline(view_));
  own.Seek(control.checkpoint);
  std::optional<WalRecord> record = own.Next();
  if (!record || !IsAnchor(*record)) return;
  chain_.start = record->start;
  link_ = record->previous;
  const bool may_stop_early = AsksForArchiveRecovery(*view_.folder) || IsUnrecoveredBackup(view_) ||
                              control.state == ClusterState::kInArchiveRecovery ||
                              control.state == ClusterState::kShutDownInRecovery;
  chain_.has_own_end = !may_stop_early;
  do {
    Pass(*record, 0, listener);
    if (chain_.end / kMiB != record->end / kMiB && chain_.end != 0) Count(kMiB);
    chain_.end = record->end;
    record = own.Next();
  } while (record && (!may_stop_early || record->end <= control.min_recovery_point));
}

// Tries each file for the segment in turn. Returns the archive of the one that fits.
std::optional<size_t> WalHistory::LinkSegment(WalLocation segment, WalListener& listener) {
  while (const std::optional<WalFileId> file = reader_.FileFor(segment)) {
    Count(reader_.segment_bytes());
    if (Link(segment, file->archive, listener)) return file->archive;
    const WalLocation at = std::min(reader_.position(), segment + reader_.segment_bytes());
    // A promotion leaves the old timeline's last segment under such a name.
    if (!file->name.ends_with(".partial"))
      Complain(*file,
               fmt::format("breaks off at {:X}/{:X}: it is torn or cut short, or is of another "
                           "line of history",
                           at >> 32, static_cast<uint32_t>(at)));
    reader_.PassOver(segment);
  }
  return std::nullopt;
}

// What follows a tear still leads into the chain.
std::optional<size_t> WalHistory::LinkEndOfSegment(WalLocation segment, WalListener& listener) {
  reader_.Reconsider(segment);
  const WalLocation end = std::min(LinkTarget() + 1, segment + reader_.segment_bytes());
  for (; const std::optional<WalFileId> file = reader_.FileFor(segment);
       reader_.PassOver(segment)) {
    for (WalLocation from = segment; from < end; from = PageAfter(from)) {
      if (Link(from, file->archive, listener)) return file->archive;
    }
  }
  return std::nullopt;
}

// Where to try again after a run from `from` has broken off.
WalLocation WalHistory::PageAfter(WalLocation from) const {
  return (std::max(from, reader_.position()) / reader_.page_bytes() + 1) * reader_.page_bytes();
}

WalLocation WalHistory::LinkTarget() const {
  return chain_.Anchored() ? chain_.start : view_.control.checkpoint;
}

bool WalHistory::Link(WalLocation from, size_t archive, WalListener& listener) {
  Run run;
  if (!ReadRun(from, [&](const WalRecord& record) { run.Hold(record); })) return false;
  if (run.overflowed) {
    if (!ReadRun(from, [&](const WalRecord& record) { Pass(record, archive, listener); })) {
      throw Problem("the WAL changed while it was read", "", "Run the command again.");
    }
  } else {
    ByteView bodies = run.bodies;
    for (WalRecord& record : run.records) {
      record.body = bodies.substr(0, record.body.size());
      bodies.remove_prefix(record.body.size());
      Pass(record, archive, listener);
    }
    for (const Xid xid : run.active) listener.TakeActive(xid, archive);
  }
  if (run.first == 0) return true;
  if (!chain_.Anchored()) chain_.end = reader_.position();
  chain_.start = run.first;
  link_ = run.link;
  return true;
}

// Whether the records from there on end where the chain begins. While there is no chain, they must
// end with the checkpoint's, which is then passed on too.
bool WalHistory::ReadRun(WalLocation from, const std::function<void(const WalRecord&)>& take) {
  const WalLocation target = LinkTarget();
  reader_.Seek(from);
  while (const std::optional<WalRecord> record = reader_.Next()) {
    if (record->start > target) break;
    if (record->start == view_.control.checkpoint && !IsAnchor(*record)) break;
    if (record->start == target && chain_.Anchored()) return record->previous == link_;
    take(*record);
    if (record->start == target) return true;
  }
  return false;
}

void WalHistory::Pass(const WalRecord& record, size_t archive, WalListener& listener) {
  if (record.xid != 0 && archive != WalListener::kBeyondGap) {
    listener.TakeActive(record.xid, archive);
  }
  if (!MayTellOfSlrus(record)) return;
  try {
    listener.Take(record, archive);
  } catch (const Malformed& error) {
    // Its CRC holds, so this is no damage. To go on would take a commit for a crash.
    throw Problem(fmt::format("cannot understand the WAL record at {:X}/{:X}", record.start >> 32,
                              static_cast<uint32_t>(record.start)),
                  fmt::format("It is sound, but {}.", error.what()),
                  "The server may be a fork of PostgreSQL, with a WAL of its own.");
  }
}

void WalHistory::WalkBeyondGap(WalListener& listener) {
  if (chain_.gap.empty()) return;
  const uint64_t segment_bytes = reader_.segment_bytes();
  int absent = 0;
  for (WalLocation segment = gap_segment_; segment > 0 && absent <= kLongestWalGap;
       segment -= segment_bytes) {
    reader_.Reconsider(segment);
    absent = reader_.FileFor(segment) ? 0 : absent + 1;
    if (absent > 0) continue;
    Count(segment_bytes);
    const WalLocation end = std::min(LinkTarget(), segment + segment_bytes);
    for (WalLocation from = segment; from < end; from = PageAfter(from)) {
      reader_.Seek(from);
      for (auto record = reader_.Next(); record && record->start < end; record = reader_.Next()) {
        Pass(*record, WalListener::kBeyondGap, listener);
        // Before pg_resetwal, the counters may have been anywhere.
        if (record->previous == 0) absent = kLongestWalGap + 1;
      }
    }
  }
}

bool WalHistory::IsInAFolder(WalLocation segment) const {
  const std::string name = reader_.SegmentName(segment);
  return std::ranges::any_of(archives_, [&](const NamedArchive& one) {
    try {
      return one.is_folder && (one.archive->Open(name) || one.archive->Open(name + ".partial"));
    } catch (const std::system_error&) {
      return true;  // Reading it will say what is the matter.
    }
  });
}

bool WalHistory::HasAnyBefore(WalLocation segment) const {
  const std::string gap = reader_.SegmentName(segment);
  return std::ranges::any_of(archives_, [&](const NamedArchive& one) {
    return std::ranges::any_of(one.archive->SegmentNames(),
                               [&](const std::string& name) { return name < gap; });
  });
}

void WalHistory::Complain(const WalFileId& file, const std::string& matter) {
  const NamedArchive& place = archives_.at(file.archive);
  const std::string path = place.is_folder ? place.name + "/" + file.name : file.name;
  passed_over_.Add({path, fmt::format("{:?}{} {}", path,
                                      place.is_folder ? "" : " from the restore command", matter)});
}

void WalHistory::Count(uint64_t bytes) {
  bytes_read_ += bytes;
  if (meter_) meter_("WAL", bytes_read_, 0);
}

}  // namespace clogfs
