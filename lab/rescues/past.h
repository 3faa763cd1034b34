// Gives a cluster a random past, and keeps what such a past leaves lying about.

#pragma once

#include "lab/rig.h"

namespace clogfs::lab::rescues {

struct Past {
  std::unique_ptr<Cluster> cluster;  // Stopped, cleanly or not.
  bool crashed = false;
  Xid first_xid = 0;            // pg_resetwal skipped those before it, so no WAL tells of them.
  Path archive;                 // With the cluster's own folder, it has all the WAL.
  std::vector<Path> backups;    // And standbys. They are of this past.
  std::vector<Path> impostors;  // Data directories and archives that went another way.
  Path truth;                   // A copy that has recovered, and was then stopped cleanly.
  std::string digest;           // Of its tables.
  std::vector<std::string> table_files;  // From the data directory.
  std::vector<std::string> events;
};

// `folder` must exist.
Past LivePast(const Installation& postgres, const Path& folder, Dice& dice);

}  // namespace clogfs::lab::rescues
