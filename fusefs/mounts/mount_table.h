// A data directory's mounts, as one mount namespace has them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "clogengine/pg/data_directory.h"
#include "iosched/descriptor.h"

namespace clogfs {

struct VisibleMount {
  std::string path;
  dev_t device;  // Tells one FUSE connection from another.
};

// The mounts' source. It names the data directory by device and inode, so it needs no quoting and
// holds whatever the path was, in every namespace.
std::string MountSourceOf(const DataDirectory& data);

class MountTable {
 public:
  // In our own namespace.
  explicit MountTable(const DataDirectory& data)
      : MountTable(MountSourceOf(data), data.owner, {}) {}
  // Once it is made, List works without root in any namespace.
  MountTable(std::string source, uid_t owner, const Descriptor& mount_namespace);

  // Oldest first. Sends no request, so it works on dead mounts too.
  std::vector<VisibleMount> List() const;
  // Has POLLPRI when any mount of the namespace has changed.
  int fd() const { return mountinfo_.get(); }
  // Whether the device is that of any cluster's mount.
  bool IsClogfs(dev_t device) const;
  // A process of each namespace that has some of the mounts, as far as /proc shows.
  std::vector<pid_t> Holders() const;
  // Calls `visit` for this namespace, and as root, for each other one that has some of the mounts.
  // Failures in the others are left for Holders to show.
  void ForEachNamespace(const std::function<void(const MountTable&)>& visit) const;

  // Files that are open stay usable for as long as the connection is served. The gate goes last.
  void DetachAll() const;
  // For a dead daemon's mounts: makes what lies beneath them durable, and detaches them. As root,
  // this also fails the requests that still wait on them.
  void SyncAndAbortAll() const;

 private:
  std::vector<VisibleMount> OursIn(const std::string& mountinfo) const;
  void Detach(const std::string& proc, int flags,
              const std::function<void(const VisibleMount&)>& after_each) const;

  std::string source_;
  uid_t owner_;
  Descriptor namespace_;
  Descriptor mountinfo_;
};

// Sends no request, so it works on dead mounts too.
dev_t DeviceOf(const Descriptor& file);

}  // namespace clogfs
