// Where each part of the state is. All paths are relative to global/.
//
// The names keep the state out of backups. PostgreSQL's tools and pgBackRest skip a folder whose
// name begins with "pgsql_tmp". WAL-G and pg_probackup skip one of exactly that name. Barman's
// cloud backup skips the files in either, but looks at each subfolder afresh.
//
// clogfs 0.1.0 kept the parts directly in the outer folder. A part that is still there counts, so
// the state can be read before, during and after their move.

#pragma once

#include <string>
#include <string_view>

#include "iosched/disk.h"

namespace clogfs {

// Removing this removes all of the state.
inline constexpr const char* kStateFolder = "pgsql_tmp.clogfs";
inline constexpr const char* kPartsFolder = "pgsql_tmp.clogfs/pgsql_tmp";
// For every folder within that.
inline constexpr std::string_view kFolderPrefix = "pgsql_tmp.";

enum class StatePart {
  kFormat,
  kLog,
  kCatalog,
  kMarker,
  kTrash,
  kUndo,
  kLastReset,
  kHarmless,
  kHistory,
  kDaemonLog,
  kLock,
};

// Where a new one is made.
std::string PathOf(StatePart part);
// Where it is, or else where a new one is made.
std::string Locate(Directory& global, StatePart part);
// The same, for a state that may be closed to us.
std::string LocateOrNew(Directory& global, StatePart part);
inline bool Has(Directory& global, StatePart part) {
  return global.Stat(Locate(global, part)).has_value();
}

// False for the empty folders that a restored backup may have.
bool HasAnyState(Directory& global);
void MakeStateFolders(Directory& global);
// Makes the names of the parts and of their folders durable.
void SyncStateFolders(Directory& global, Disk& disk);

// Moves what 0.1.0 left to today's places. It may be interrupted anywhere.
void MoveOldParts(Directory& global, Disk& disk);

// As PostgreSQL's own files do, the state lets the group read if global/ does.
mode_t StateFolderMode(Directory& global);
inline mode_t StateFileMode(Directory& global) { return StateFolderMode(global) & 0640; }
// For a state that was made under other modes.
void MatchStateModes(Directory& global, const std::string& path = kStateFolder);

}  // namespace clogfs
