// The Disk interface on Linux.

#pragma once

#include <algorithm>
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

// By itself, fdatasync saves a journal commit. Beside an fsync the commit happens anyway, and
// joining it is free, whereas fdatasync would put a cache flush of its own in the commit's way.
inline bool SyncsDataOnly(std::span<const SyncTarget> batch) {
  return std::ranges::all_of(
      batch, [](const SyncTarget& target) { return target.kind == SyncTarget::Kind::kFileData; });
}

// Gives the device the data of all the files at once, and waits until it has taken them. Their
// syncs then begin together, and share its cache flushes. Returns one result for each target.
std::vector<std::error_code> WriteBack(std::span<const SyncTarget> batch);

// Syncs that wait at the same time share the device's cache flush. Each takes a thread, which
// counts against any limit on tasks that the server shares, and Linux's writeback throttling often
// lets only eight through at once.
inline constexpr unsigned kParallelSyncs = 64;

}  // namespace clogfs
