// The Disk interface on Linux.

#pragma once

#include <memory>
#include <string>

#include "iosched/descriptor.h"
#include "iosched/disk.h"

namespace clogfs {

// These reach what the descriptor was opened on, even after something is mounted over it.
// `name` is for messages.
std::unique_ptr<File> LinuxFileFrom(Descriptor fd, std::string name);
std::unique_ptr<Directory> LinuxDirectoryFrom(Descriptor fd, std::string name);

// A file in memory. The name shows in /proc.
Descriptor NewMemoryFile(const char* name);

// Follows symlinks.
std::unique_ptr<Directory> OpenLinuxDirectory(const std::string& path);

// The descriptor behind a target, whose handle must come from the functions above.
int DescriptorOf(const SyncTarget& target);

// A path that leads to this very directory, whatever has become of its name. It must come from the
// functions above.
std::string ProcPathOf(const Directory& directory);
Descriptor DuplicateOf(const Directory& directory);

// In the calling thread.
std::error_code SyncDirectly(const SyncTarget& target, bool data_only);

// Runs batches through io_uring. Null where the kernel or a sandbox forbids that.
std::unique_ptr<Disk> MakeUringDisk();
// Runs batches on a pool of threads.
std::unique_ptr<Disk> MakePoolDisk();

inline std::unique_ptr<Disk> MakeLinuxDisk() {
  std::unique_ptr<Disk> disk = MakeUringDisk();
  return disk ? std::move(disk) : MakePoolDisk();
}

// Alone, fdatasync saves a journal commit. Beside an fsync the commit happens anyway, and joining
// it is free, whereas fdatasync would put a cache flush of its own in the commit's way.
inline bool SyncsDataOnly(std::span<const SyncTarget> batch) {
  return batch.size() == 1 && batch[0].kind == SyncTarget::Kind::kFileData;
}

// Syncs that wait at the same time share the device's cache flush, so the more at once the better.
inline constexpr unsigned kParallelSyncs = 64;

}  // namespace clogfs
