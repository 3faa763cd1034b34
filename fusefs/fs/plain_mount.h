#pragma once

#include <fuse.h>

#include <stdexcept>
#include <string>

#include "fusefs/fs/session.h"
#include "iosched/linux_disk.h"

namespace clogfs {

// Mounts a filesystem that needs no keeper, such as the lab's or the crash tester's, and serves it
// until the process exits.
inline void MountAndStart(const std::string& path, const std::string& options,
                          const fuse_lowlevel_ops& operations, void* user_data) {
  Descriptor device(fuse_open_channel(path.c_str(), ("subtype=clogfs-plain," + options).c_str()));
  if (!device) throw std::runtime_error("could not mount over \"" + path + "\"");
  (new Session(std::move(device), NewMemoryFile("requests"), operations, user_data, *new Doorbell))
      ->Start("fuse");
}

}  // namespace clogfs
