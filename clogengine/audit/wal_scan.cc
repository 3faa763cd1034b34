#include "clogengine/audit/wal_scan.h"

#include <cstdio>

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/audit/cluster/native_survey.h"
#include "clogengine/base/encoding.h"
#include "clogengine/pg/wal/wal_records.h"

namespace clogfs {
namespace {

// Reading the clock takes longer than reading a record.
constexpr uint64_t kRecordsPerLookAtTheClock = 1024;

BackupLabel ParseBackupLabel(const std::string& text) {
  const auto after = [&](const std::string& heading) {
    const size_t at = text.find(heading);
    return at == std::string::npos ? "" : text.c_str() + at + heading.size();
  };
  const auto location = [&](const std::string& heading) {
    unsigned high = 0;
    unsigned low = 0;
    std::sscanf(after(heading), "%X/%X", &high, &low);
    return WalLocation{high} << 32 | low;
  };
  BackupLabel label{location("START WAL LOCATION:"), location("CHECKPOINT LOCATION:")};
  std::sscanf(after("(file "), "%8X", &label.timeline);
  label.from_standby = text.find("BACKUP FROM: standby") != std::string::npos;
  return label;
}

WalReader ReaderOf(const ClusterView& view, uint32_t timeline) {
  return {*view.folder, view.data.version, view.control.system_id, timeline};
}

// A standby can follow a new timeline for a while before pg_control says so.
std::set<uint32_t> TimelinesToTry(const ClusterView& view,
                                  const std::optional<BackupLabel>& label) {
  std::set<uint32_t> timelines = {TimelineOf(view.control)};
  timelines.insert(
      std::max(TimelineOf(view.control), NewestTimeline(*view.folder, view.data.version)));
  if (label) timelines.insert(label->timeline);
  return timelines;
}

std::optional<ControlFile> CheckpointIn(const std::optional<WalRecord>& record,
                                        PostgresVersion version) {
  try {
    return record ? DecodeCheckpoint(*record, version) : std::nullopt;
  } catch (const Malformed&) {
    return std::nullopt;
  }
}

// Replay puts the next XID of each checkpoint that it passes into pg_control, long before a
// restartpoint has written those pages. Recovery goes by the record.
ControlFile OwnCheckpoint(const ClusterView& view) {
  const ControlFile& control = view.control;
  if (control.state == ClusterState::kShutDown || control.state == ClusterState::kInProduction) {
    return control;
  }
  WalReader reader = ReaderOf(view, TimelineOf(control));
  reader.Seek(control.checkpoint);
  const std::optional<ControlFile> record = CheckpointIn(reader.Next(), view.data.version);
  const bool is_behind =
      record && record->redo == control.redo && record->FullNextXid() < control.FullNextXid();
  return is_behind ? *record : control;
}

void NoteRecent(const WalRecord& record, PostgresVersion version, RecentWal& recent) {
  const auto note_xid = [&](Xid xid) {
    if (xid >= kFirstNormalXid && !Precedes(xid, recent.next_xid)) recent.next_xid = xid + 1;
  };
  note_xid(record.xid);
  if (std::optional<TransactionEnd> end = DecodeTransactionEnd(record, version)) {
    end->subtransactions.push_back(end->xid);
    for (const Xid xid : end->subtransactions) {
      (end->committed ? recent.committed : recent.aborted).Add(xid);
      note_xid(xid);
    }
  } else if (const std::optional<NewMultixact> made = DecodeNewMultixact(record, version)) {
    recent.multixacts.Add(made->multixact);
  }
  for (const Slru slru :
       {Slru::kXact, Slru::kCommitTs, OffsetsSlru(version), MembersSlru(version)}) {
    if (const std::optional<WideEntry> kept = DecodeTruncation(record, slru)) {
      recent.kept_from[slru] = *kept;
    }
  }
}

void NoteWritten(const WalRecord& record, PostgresVersion version, std::set<PageId>& pages) {
  if (const std::optional<TransactionEnd> end = DecodeTransactionEnd(record, version)) {
    if (!end->committed) return;
    pages.insert(PageHolding(Slru::kXact, end->xid));
    for (const Xid xid : end->subtransactions) pages.insert(PageHolding(Slru::kXact, xid));
  } else if (const std::optional<NewMultixact> made = DecodeNewMultixact(record, version)) {
    pages.insert(PageHolding(OffsetsSlru(version), made->multixact));
    pages.insert(PageHolding(MembersSlru(version), made->first_member + made->members - 1));
  }
}

}  // namespace

std::optional<BackupLabel> ReadBackupLabel(Directory& data) {
  const std::optional<Bytes> text = ReadIfPresent(data, "backup_label");
  return text ? std::optional(ParseBackupLabel(*text)) : std::nullopt;
}

WalLocation RedoPoint(const ControlFile& control, const std::optional<BackupLabel>& label) {
  return label ? std::min(label->redo, control.redo) : control.redo;
}

bool IsUnrecoveredBackup(const ClusterView& view) {
  return !view.server_runs && view.folder->Stat("backup_label");
}

bool IsShutDown(const ClusterView& view) {
  return view.control.state == ClusterState::kShutDown && !view.server_runs &&
         !IsUnrecoveredBackup(view);
}

Truncation RecentWal::TruncationOf(SegmentId segment) const {
  const auto removed_by = [&](Slru slru, Entry margin) {
    const auto kept = kept_from.find(slru);
    return kept != kept_from.end() &&
           Precedes(slru, EntriesOf(segment).last, kept->second + margin);
  };
  if (removed_by(segment.slru, 0)) return Truncation::kLogged;
  if (segment.slru != Slru::kCommitTs) {
    return may_lack_truncations ? Truncation::kUnknown : Truncation::kNone;
  }
  // This record is not flushed before the files go, so its absence proves nothing. That of
  // pg_xact, which the same VACUUM writes just before, is.
  return removed_by(Slru::kXact, EntriesPerPage(Slru::kXact)) ? Truncation::kLogged
                                                              : Truncation::kUnknown;
}

RecentWal ReadRecentWal(const ClusterView& view, Deadline deadline) {
  const ControlFile& control = view.control;
  const std::optional<BackupLabel> label = ReadBackupLabel(*view.folder);
  // The label on a live server is for another's use. Recovery moves a backup's into pg_control.
  const WalLocation backup_start = label && !view.server_runs ? label->redo : control.backup_start;
  // A standby cannot log the end of a backup. Its minRecoveryPoint stands for that, but a
  // truncation does not move it.
  const bool of_standby =
      backup_start != 0 && (label ? label->from_standby : control.backup_end != 0);
  RecentWal recent{.next_xid = control.next_xid};
  for (const uint32_t timeline : TimelinesToTry(view, label)) {
    WalReader reader = ReaderOf(view, timeline);
    reader.Seek(RedoPoint(control, label));
    WalLocation end = 0;
    bool backup_ended = backup_start == 0 || of_standby;
    try {
      for (uint64_t count = 0; const std::optional<WalRecord> record = reader.Next(); ++count) {
        if (count % kRecordsPerLookAtTheClock == 0 && HasPassed(deadline)) return {};
        NoteRecent(*record, view.data.version, recent);
        backup_ended |= DecodeBackupEnd(*record) == backup_start;
        end = record->end;
      }
    } catch (const Malformed&) {
      return {};
    }
    recent.complete |=
        backup_ended && end > control.checkpoint && end >= control.min_recovery_point;
  }
  recent.may_lack_truncations = !recent.complete || of_standby;
  return recent;
}

void ReadEarlierWal(const ClusterView& view, Deadline deadline,
                    const std::function<bool(const std::set<PageId>&)>& take) {
  WalReader reader = ReaderOf(view, TimelineOf(view.control));
  const std::vector<WalLocation> segments = reader.Segments();
  WalLocation chain_start = RedoPoint(view.control, ReadBackupLabel(*view.folder));
  try {
    for (auto segment = segments.rbegin(); segment != segments.rend(); ++segment) {
      if (*segment > chain_start) continue;
      reader.Seek(*segment);
      std::set<PageId> pages;
      std::optional<WalRecord> record = reader.Next();
      const WalLocation first = record ? record->start : 0;
      for (uint64_t count = 0; record && record->start < chain_start; record = reader.Next()) {
        if (count++ % kRecordsPerLookAtTheClock == 0 && HasPassed(deadline)) return;
        NoteWritten(*record, view.data.version, pages);
      }
      if (!record || record->start != chain_start || !take(pages)) return;
      chain_start = first;
    }
  } catch (const Malformed&) {
    return;
  }
}

std::optional<ControlFile> CountersAtLastReset(const ClusterView& view) {
  WalReader reader = ReaderOf(view, TimelineOf(view.control));
  const std::vector<WalLocation> segments = reader.Segments();
  if (segments.empty()) return std::nullopt;
  reader.Seek(segments.front());
  const std::optional<WalRecord> record = reader.Next();
  return record && record->previous == 0 ? CheckpointIn(record, view.data.version) : std::nullopt;
}

ReachedCheckpoint CheckpointOfTheFiles(const ClusterView& view) {
  if (!IsUnrecoveredBackup(view)) return {.counters = OwnCheckpoint(view)};
  const std::optional<BackupLabel> label = ReadBackupLabel(*view.folder);
  if (!label) return {};
  if (label->checkpoint == view.control.checkpoint) return {.counters = OwnCheckpoint(view)};
  WalReader reader = ReaderOf(view, std::max(label->timeline, TimelineOf(view.control)));
  reader.Seek(label->checkpoint);
  return {.control_is_ahead = true, .counters = CheckpointIn(reader.Next(), view.data.version)};
}

bool WalDisowns(const ClusterView& view, const ControlFile& earlier) {
  WalReader reader = ReaderOf(view, TimelineOf(view.control));
  reader.Seek(earlier.checkpoint - earlier.checkpoint % std::max<uint64_t>(reader.page_bytes(), 1));
  std::optional<WalRecord> record = reader.Next();
  while (record && record->start < earlier.checkpoint) record = reader.Next();
  const std::optional<ControlFile> found = CheckpointIn(record, view.data.version);
  return record && (!found || found->checkpoint != earlier.checkpoint ||
                    found->redo != earlier.redo || found->next_xid != earlier.next_xid);
}

}  // namespace clogfs
