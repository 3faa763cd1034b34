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
// The same file as the site, by its path from the data directory as that namespace has it.
Descriptor FindSiteIn(const Descriptor& mount_namespace, const Descriptor& data_there,
                      const MountSite& site);
void PlaceMount(const Descriptor& mount_namespace, const Descriptor& detached,
                const Descriptor& site_there);

}  // namespace clogfs
