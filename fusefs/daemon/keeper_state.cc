#include "fusefs/daemon/keeper_state.h"

#include <sys/mman.h>
#include <unistd.h>

namespace clogfs {

void KeeperState::Open() {
  // A new file reads as zeros, which is how every field starts.
  Checked(ftruncate(memory.get(), sizeof(SharedMemory)), "make shared memory");
  void* mapped =
      mmap(nullptr, sizeof(SharedMemory), PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (mapped == MAP_FAILED) ThrowErrno(errno, "map shared memory");
  shared = static_cast<SharedMemory*>(mapped);
  LookForServers();
}

void KeeperState::LookForServers() {
  OwnMounts mounts{LinuxDirectoryFrom(data_as_mounted.Duplicate(), options.data.path)};
  for (const Connection& connection : connections) {
    if (!connection.slru) continue;
    mounts.devices[*connection.slru] = connection.device_number;
    if (options.hides) mounts.natives[*connection.slru] = connection.native.ProcPath();
  }
  servers = MakeLinuxServers(options.data, options.starters, mounts);
}

NativeFiles KeeperState::Files() const {
  NativeFiles files{LinuxDirectoryFrom(data.Duplicate(), options.data.path),
                    LinuxDirectoryFrom(global.Duplicate(), "global")};
  for (const auto& connection : connections) {
    Descriptor native = connection.native.Duplicate();
    if (const std::optional<Slru> slru = connection.slru) {
      files.slrus[*slru] =
          LinuxDirectoryFrom(std::move(native), SlruPath(*slru, options.data.version));
    } else {
      files.control = LinuxFileFrom(std::move(native), kControlFilePath);
    }
  }
  return files;
}

}  // namespace clogfs
