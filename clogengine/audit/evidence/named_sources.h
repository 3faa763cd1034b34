// The sources of evidence that the user names: standbys, backups and archives of WAL.

#pragma once

#include "clogengine/audit/cluster/survey.h"
#include "clogengine/audit/evidence/restore_command.h"

namespace clogfs {

struct SourceOptions {
  std::vector<std::string> paths;  // Each a data directory, or a folder of WAL segments.
  std::string restore_command;
  std::chrono::seconds restore_timeout{60};  // For one file.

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

struct NamedArchive {
  enum class Kind { kOfADataDirectory, kFolder, kCommand };
  std::string name;
  std::shared_ptr<WalArchive> archive;
  Kind kind = Kind::kOfADataDirectory;
  WalLocation ends_after = ~WalLocation{0};  // For a standby's or a backup's, which ends anywhere.
};

struct NamedSources {
  // Why it has no segment of this cluster at all. Empty if it has one.
  std::string WhyUseless(const NamedArchive& one, const ClusterView& view) const;

  std::vector<NamedArchive> archives;  // The cluster's own WAL comes first.
  std::vector<Backup> backups;
  std::shared_ptr<RestoreCommand> command;  // It is the last of the archives. May be null.
};

// The newest and the oldest that the server has marked as archived.
std::vector<std::string> ArchivedSegments(const ClusterView& view);

// Throws a Problem for a path that is neither kind of source.
NamedSources OpenSources(const ClusterView& view, const SourceOptions& options);

}  // namespace clogfs
