// VACUUM removes segments at once, and pg_control learns of it only at the next checkpoint. In
// between, the WAL alone can tell its work from an accident.

#pragma once

#include "clogengine/audit/survey.h"

namespace clogfs {

enum class Truncation { kNone, kLogged, kUnknown };

// Whether the WAL in the data directory has a record of this SLRU's truncation, from `redo` on.
Truncation TruncationSince(Directory& data, PostgresVersion version, Slru slru, WalLocation redo);

// What backup_label says of the checkpoint that recovery will start from.
struct BackupLabel {
  WalLocation redo = 0;
  WalLocation checkpoint = 0;
};

std::optional<BackupLabel> ReadBackupLabel(Directory& data);

}  // namespace clogfs
