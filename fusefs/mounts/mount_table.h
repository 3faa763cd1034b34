// A data directory's mounts, as this mount namespace has them.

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

class MountTable {
 public:
  explicit MountTable(const DataDirectory& data);

  // Mounts a new FUSE connection over `site`, whose name is `path`. Returns its /dev/fuse
  // descriptor. Requests wait until that is served.
  Descriptor Attach(const Descriptor& site, const std::string& path) const;

  // Oldest first. Sends no request, so it works on dead mounts too.
  std::vector<VisibleMount> List() const;
  // Files that are open stay usable for as long as the connection is served.
  // The gate goes last.
  void DetachAll() const;
  // For a dead daemon's mounts. As root, this also fails the requests that still wait on them.
  void AbortAll(const std::function<void(const VisibleMount&)>& after_each) const;

 private:
  void Detach(int flags, const std::function<void(const VisibleMount&)>& after_each) const;

  // The mounts' source. It names the data directory by device and inode, so it needs no quoting
  // and holds whatever the path was.
  std::string source_;
  uid_t owner_;
};

// Throws a Problem that says what is missing.
void RequireFuseDevice();

}  // namespace clogfs
