// Gives a cluster a random past, and keeps what such a past leaves lying about.

#pragma once

#include "lab/cluster.h"
#include "lab/dice.h"

namespace clogfs::lab::rescues {

struct Past {
  std::unique_ptr<Cluster> cluster;  // Stopped, cleanly or not.
  bool crashed = false;
  Path archive;                 // With the cluster's own folder, it has all the WAL.
  std::vector<Path> backups;    // And standbys. They are of this past.
  std::vector<Path> impostors;  // Data directories and archives that went another way.
  Path truth;                   // A copy that has recovered, and was then stopped cleanly.
  std::string digest;           // Of its tables.
  std::vector<std::string> events;
};

// `folder` must exist.
Past LivePast(const Installation& postgres, const Path& folder, Dice& dice);

}  // namespace clogfs::lab::rescues
