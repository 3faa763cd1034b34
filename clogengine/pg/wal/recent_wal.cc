#include "clogengine/pg/wal/recent_wal.h"

#include "clogengine/base/numbers.h"
#include "clogengine/base/problem.h"

namespace clogfs {

void RecentWal::Take(const WalRecord& record, WalOrigin /*origin*/) {
  const auto note_xid = [this](Xid xid) {
    if (xid >= kFirstNormalXid && !Precedes(xid, next_xid)) next_xid = xid + 1;
  };
  note_xid(record.xid);
  if (!MayTellOfSlrus(record)) return;
  if (const std::optional<TransactionEnd> end = DecodeTransactionEnd(record, version)) {
    XidSet& ended = end->committed ? outcomes.committed : outcomes.aborted;
    ForEachXid(record, *end, [&](Xid xid) {
      ended.Add(xid);
      note_xid(xid);
    });
    outcomes.prepared.erase(end->xid);
  } else if (const std::optional<Xid> prepared = DecodePrepare(record)) {
    outcomes.prepared.insert(*prepared);
  } else if (const std::optional<NewMultixact> made = DecodeNewMultixact(record, version)) {
    multixacts.Add(made->multixact);
  } else {
    for (const Slru slru : SlrusOf(version)) {
      if (const auto kept = DecodeTruncation(record, slru)) kept_from[slru] = *kept;
    }
  }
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

bool AsksForArchiveRecovery(Directory& data) try {
  return data.Stat("recovery.signal") || data.Stat("standby.signal") || data.Stat("recovery.conf");
} catch (const std::system_error&) {
  return true;  // The answer on which less is taken for certain.
}

std::map<Xid, std::string> PreparedOnDisk(Directory& data) {
  std::map<Xid, std::string> prepared;
  for (const auto& [name, inode, type] : ListIfPossible(data, "pg_twophase")) {
    // From 17 the epoch comes first.
    if ((name.size() == 8 || name.size() == 16) &&
        name.find_first_not_of("0123456789ABCDEF") == std::string::npos) {
      prepared[static_cast<Xid>(LeadingNumber<uint64_t>(name, 16))] = "pg_twophase/" + name;
    }
  }
  return prepared;
}

WalOutcomes OutcomesSinceCheckpoint(Directory& data, PostgresVersion version,
                                    const ControlFile& control) {
  WalOutcomes on_disk;
  for (const auto& [xid, path] : PreparedOnDisk(data)) on_disk.prepared.insert(xid);
  const WalArchives own = OwnWal(data, version);
  on_disk.has_files = !own.empty() && !own.front()->SegmentNames().empty();
  RecentWal recent(version, control.next_xid);
  recent.outcomes = on_disk;
  const Budget unlimited;
  WalWalker walker(
      {.version = version, .control = control, .may_stop_early = AsksForArchiveRecovery(data)}, own,
      unlimited);
  try {
    walker.Replay(recent, true);
  } catch (const Problem&) {
    return on_disk;
  }
  recent.outcomes.readable = walker.chain().has_redo;
  return recent.outcomes.readable ? std::move(recent.outcomes) : on_disk;
}

}  // namespace clogfs
