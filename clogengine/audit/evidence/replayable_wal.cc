#include "clogengine/audit/evidence/replayable_wal.h"

#include <fmt/core.h>

#include "clogengine/pg/wal/wal_layout.h"

namespace clogfs {

ReplayableWal FindReplayableWal(const WalArchives& archives, const ControlFile& control,
                                PostgresVersion version) {
  WalReader reader(archives, control, TimelineOf(control));
  if (reader.segment_bytes() == 0) return {};
  const auto segment_of = [&](WalLocation at) { return at - at % reader.segment_bytes(); };
  ReplayableWal wal;
  RecentWal recent(version, control.next_xid);
  std::set<WalLocation> noted;  // The segments whose present file has given a record.
  WalLocation last = control.redo;
  // Where a file breaks off, another archive may have more of that segment.
  for (bool may_go_on = true; may_go_on;) {
    reader.Seek(last);
    while (const std::optional<WalRecord> record = reader.Next()) {
      if (record->end <= wal.end) continue;
      if (record->start == control.checkpoint) {
        const std::optional<ControlFile> found = DecodeCheckpoint(*record, version);
        wal.has_checkpoint = found && IsCheckpointOf(*found, control);
      }
      for (WalLocation at = segment_of(record->start); at < record->end;
           at += reader.segment_bytes()) {
        if (noted.insert(at).second)
          wal.borrowed[reader.SegmentName(at)] = reader.FileFor(at).value();
      }
      recent.Take(*record, {});
      if (const auto ended = DecodeTransactionEnd(*record, version); ended && ended->committed)
        wal.last_commit_time = ended->commit_time.main;
      last = record->start;
      wal.end = record->end;
    }
    const WalLocation broken = segment_of(std::max(reader.position(), last));
    may_go_on = reader.FileFor(broken).has_value();
    reader.PassOver(broken);
    noted.erase(broken);
  }
  if (!wal.has_checkpoint) return {};
  wal.next_xid = recent.next_xid;
  std::erase_if(wal.borrowed, [](const auto& one) {
    return one.second == WalFileId{0, one.first};
  });
  const std::string history = fmt::format("{:08X}.history", TimelineOf(control));
  for (size_t i = 0; i < archives.size() && TimelineOf(control) > 1; ++i) {
    if (!archives[i]->Open(history)) continue;
    if (i > 0) wal.borrowed[history] = {i, history};
    break;
  }
  return wal;
}

}  // namespace clogfs
