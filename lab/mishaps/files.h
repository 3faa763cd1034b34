// What an administrator does to one twin's files.
//
// A sequence has a sandbox to itself, and mounts in a further mount namespace. So the sandbox's
// first process always sees the native files, and its namespace is the way beneath the mounts.

#pragma once

#include <map>
#include <optional>

#include "lab/mishaps/plan.h"
#include "lab/rig.h"

namespace clogfs::lab::mishaps {

// Call it once in a sandbox, before anything is mounted.
void EnterNamespaceForMounts();
// The words to put before a command so that it sees no mounts.
std::vector<std::string> BeneathTheMounts();

using Content = std::optional<std::string>;  // Empty for a file that does not exist.
// By their paths from the data directory, as are all names here.
using Segments = std::map<std::string, std::string>;

class Files {
 public:
  explicit Files(const Cluster& cluster) : cluster_(cluster) {}

  Segments NativeSegments() const;
  Segments SegmentsOfSnapshot(size_t snapshot) const;

  // These three return false if they fail, as they may on a mount.
  bool Snapshot(const Action& action) const;
  bool Restore(const Action& action) const;
  // Writes in place, or else renames a new file over the old.
  bool Put(const std::string& name, const Content& content, bool beneath, bool in_place) const;

  // As a crash leaves it, once the PID has gone to a process of root's.
  void LeaveStalePidFile() const;

 private:
  Path SnapshotFolder(size_t snapshot) const;
  Segments SegmentsIn(const Path& data) const;
  std::vector<std::string> EntriesOf(unsigned parts, const Path& snapshot) const;

  const Cluster& cluster_;
};

}  // namespace clogfs::lab::mishaps
