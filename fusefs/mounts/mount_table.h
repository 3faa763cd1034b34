// A data directory's mounts, as one mount namespace has them.
#pragma once

#include <chrono>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "clogengine/pg/data_directory.h"
#include "fusefs/mounts/mount_rows.h"

namespace clogfs {

// The mounts' source. It names the data directory by device and inode, so it needs no quoting and
// holds whatever the path was, in every namespace.
std::string MountSourceOf(const DataDirectory& data);

class MountTable {
 public:
  // The data directory, opened beneath a cover. Only that, or a process that works there, leads to
  // the mounts beneath a cover that is in use.
  using Layers = std::span<const int>;

  // In our own namespace.
  explicit MountTable(const DataDirectory& data)
      : MountTable(MountSourceOf(data), data.owner, {}) {}
  // Once it is made, the calls that change nothing work without root in any namespace.
  MountTable(std::string source, uid_t owner, const Descriptor& mount_namespace);

  const Descriptor& mount_namespace() const { return namespace_; }
  // Has POLLPRI when any mount of the namespace has changed.
  int fd() const { return mountinfo_.get(); }
  MountRows Rows() const { return MountRows::Read(mountinfo_); }

  // Those that no cover hides, oldest first. Sends no request, so it works on dead mounts too.
  std::vector<MountRow> List() const { return Uncovered(Rows()); }
  // Covered or not.
  bool HasAny() const { return !Ours(Rows()).empty(); }
  // Whether the device is that of any cluster's mount.
  bool IsClogfs(dev_t device) const;
  // A process of each namespace that has some of the mounts uncovered, as far as /proc shows.
  std::vector<pid_t> Holders() const;
  // Calls `visit` for this namespace, and as root, for each other one that has some of the mounts.
  // Failures in the others are left for Holders to show.
  void ForEachNamespace(const std::function<void(const MountTable&)>& visit) const;

  // Files that are open stay usable for as long as the connection is served. The gate goes last.
  // A cover that is in use is left to a process of its own, which ends once it has lifted it.
  void DetachAll(Layers layers = {}) const { DetachForGood({.layers = layers}); }
  // For a dead daemon's mounts: makes what lies beneath them durable, and detaches them. As root,
  // this also fails the requests that still wait on them.
  void SyncAndAbortAll() const;
  // Leaves only the gate. False if a cover is in use, and stays.
  bool DetachAllBut(dev_t gate, Layers layers) const;

 private:
  struct Job {
    Layers layers;
    std::optional<dev_t> spared;
    bool aborts = false;
    // Found at first, since a later daemon's mounts have the same source, and since nothing tells
    // a cover from other mounts once ours have gone from beneath it.
    std::set<dev_t> devices;
    std::set<int> covers;
  };

  std::vector<MountRow> Ours(const MountRows& rows) const;
  std::vector<MountRow> Uncovered(const MountRows& rows) const;
  void Survey(Job& job) const;
  bool Detach(const Job& job) const;
  bool DetachOne(const std::string& proc, const MountRows& rows, const Job& job) const;
  std::set<int> Stack(const Job& job) const;
  bool AwaitChange(const Job& job, const std::vector<pid_t>& inside, const std::set<int>& stack,
                   std::chrono::milliseconds longest) const;
  void DetachForGood(Job job) const;

  std::string source_;
  uid_t owner_;
  Descriptor namespace_;
  Descriptor mountinfo_;
};

// Closes all but these and the standard streams.
void CloseDescriptorsExcept(std::vector<int> kept);

}  // namespace clogfs
