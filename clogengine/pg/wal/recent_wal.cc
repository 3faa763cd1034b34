#include "clogengine/pg/wal/recent_wal.h"

#include "clogengine/base/encoding.h"
#include "clogengine/base/numbers.h"
#include "clogengine/pg/wal/wal_records.h"

namespace clogfs {
namespace {

void NoteOutcome(const WalRecord& record, PostgresVersion version, WalOutcomes& outcomes) {
  if (const std::optional<Xid> prepared = DecodePrepare(record)) {
    outcomes.prepared.insert(*prepared);
  } else if (const std::optional<TransactionEnd> end = DecodeTransactionEnd(record, version)) {
    XidSet& set = end->committed ? outcomes.committed : outcomes.aborted;
    set.Add(end->xid);
    for (const Xid xid : end->subtransactions) set.Add(xid);
    outcomes.prepared.erase(end->xid);
  }
}

}  // namespace

bool AsksForArchiveRecovery(Directory& data) {
  try {
    return data.Stat("recovery.signal") || data.Stat("standby.signal") ||
           data.Stat("recovery.conf");
  } catch (const std::system_error&) {
    return true;  // The answer on which less is taken for certain.
  }
}

std::map<Xid, std::string> PreparedOnDisk(Directory& data) {
  std::map<Xid, std::string> prepared;
  try {
    for (const auto& [name, inode, type] : data.List("pg_twophase/.")) {
      // From 17 the epoch comes first.
      if ((name.size() == 8 || name.size() == 16) &&
          name.find_first_not_of("0123456789ABCDEF") == std::string::npos) {
        prepared[static_cast<Xid>(LeadingNumber<uint64_t>(name, 16))] = name;
      }
    }
  } catch (const std::system_error&) {
    return {};
  }
  return prepared;
}

WalOutcomes OutcomesSinceCheckpoint(Directory& data, PostgresVersion version,
                                    const ControlFile& control) {
  WalOutcomes on_disk;
  for (const auto& [xid, name] : PreparedOnDisk(data)) on_disk.prepared.insert(xid);
  WalOutcomes outcomes = on_disk;
  const bool may_stop_early = AsksForArchiveRecovery(data);
  WalReader reader(data, version, control.system_id, TimelineOf(control));
  reader.Seek(control.redo);
  try {
    while (const std::optional<WalRecord> record = reader.Next()) {
      if (record->start == control.checkpoint) {
        const std::optional<ControlFile> checkpoint = DecodeCheckpoint(*record, version);
        outcomes.readable = checkpoint && checkpoint->redo == control.redo;
      } else if (record->start > control.checkpoint &&
                 (!outcomes.readable ||
                  (may_stop_early && record->end > control.min_recovery_point))) {
        break;
      }
      NoteOutcome(*record, version, outcomes);
    }
  } catch (const Malformed&) {
    return on_disk;
  }
  return outcomes.readable ? outcomes : on_disk;
}

}  // namespace clogfs
