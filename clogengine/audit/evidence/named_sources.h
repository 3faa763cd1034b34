// The sources of evidence that the user names: standbys, backups and archives of WAL.

#pragma once

#include "clogengine/audit/evidence/restore_command.h"
#include "clogengine/pg/wal/wal_walker.h"

namespace clogfs {

struct OutsideWishes {
  std::vector<std::string> paths;  // Each a data directory, or a folder of WAL segments.
  std::string restore_command;

  bool Empty() const { return paths.empty() && restore_command.empty(); }
};

// Another data directory: a standby's or a backup's, running or not.
struct Backup {
  std::string name;
  std::shared_ptr<Directory> folder;
  ControlFile control;      // It is read before any of the other files.
  bool shut_down = false;   // So nothing happened in it after that checkpoint.
  std::string why_foreign;  // Empty if it is of this cluster.
};

struct Outside {
  std::vector<NamedArchive> archives;  // The cluster's own WAL comes first.
  std::vector<Backup> backups;
  std::shared_ptr<RestoreCommand> command;  // It is the last of the archives. May be null.
};

// Throws a Problem for a path that is neither kind of source.
Outside OpenOutside(const ClusterView& view, const OutsideWishes& wishes);

}  // namespace clogfs
