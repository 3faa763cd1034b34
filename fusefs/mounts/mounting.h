// Making a FUSE connection and its mount. Requests wait until the /dev/fuse descriptor is served.
//
// There is no auto_unmount: it would let a checkpoint pass unsynced pages once the daemon died.
#pragma once

#include <string>

#include "fusefs/mounts/mount_sites.h"

namespace clogfs {

struct NewMount {
  Descriptor device;
  dev_t number = 0;
  Descriptor detached;  // The mount, if it is nowhere yet.
};

// Throws a Problem that says what is missing.
void RequireFuseDevice();
// Throws a Problem if the site lies in another cluster's mount.
void RequireUnshared(const DataDirectory& data, const MountSite& site);

// In our own namespace.
NewMount MountOver(const DataDirectory& data, const MountSite& site);

// As root, in two steps, so that a running server never finds a mount that nobody serves.
NewMount MakeDetachedMount(const DataDirectory& data, const MountSite& site);
// Throws a Problem unless `there`, which is where the server's path leads, is the site.
void RequireSameSite(const Descriptor& there, const Descriptor& site, const std::string& path);

}  // namespace clogfs
