// The open files and directories of a SimDisk. Owners, permissions and mtimes are not simulated.

#pragma once

#include "tests/sim/sim_disk.h"

namespace clogfs::sim {

std::unique_ptr<File> FileAt(SimDisk& disk, InodeNumber inode, Access access);
std::unique_ptr<Directory> DirectoryAt(SimDisk& disk, InodeNumber inode);
InodeNumber InodeOf(const SyncTarget& target);

}  // namespace clogfs::sim
