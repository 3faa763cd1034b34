#pragma once

#include <fuse.h>

#include <stdexcept>
#include <string>

#include "fusefs/fs/session.h"
#include "iosched/linux_disk.h"

namespace clogfs {

// Mounts one of the lab's filesystems, which need no keeper, and serves it until the process exits.
inline void MountAndStart(const std::string& path, const std::string& options,
                          const fuse_lowlevel_ops& operations, void* user_data) {
  Descriptor device(fuse_open_channel(path.c_str(), ("subtype=clogfs-lab," + options).c_str()));
  if (!device) throw std::runtime_error("could not mount over \"" + path + "\"");
  (new Session(std::move(device), NewMemoryFile("requests"), operations, user_data, *new Doorbell))
      ->Start("lab");
}

}  // namespace clogfs
