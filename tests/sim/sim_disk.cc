#include "tests/sim/sim_disk.h"

#include <numeric>

#include "iosched/descriptor.h"
#include "tests/sim/scheduler.h"
#include "tests/sim/sim_handles.h"

namespace clogfs::sim {

int SimDisk::Announce(const Call& call) {
  MayYield();
  return observer_ ? observer_(call) : 0;
}

void SimDisk::Begin(const Call& call) {
  if (const int error = Announce(call)) ThrowErrno(error, "use the simulated disk");
}

std::unique_ptr<Directory> SimDisk::OpenDirectory(std::string_view path) {
  const InodeNumber inode = image_.Find(path);
  if (inode == kNoInode) ThrowErrno(ENOENT, "open", path);
  return DirectoryAt(*this, inode);
}

std::unique_ptr<File> SimDisk::OpenFile(std::string_view path) {
  const InodeNumber inode = image_.Find(path);
  if (inode == kNoInode) ThrowErrno(ENOENT, "open", path);
  return FileAt(*this, inode, Access::kReadWrite);
}

std::vector<std::error_code> SimDisk::Sync(std::span<const SyncTarget> targets) {
  // A sync owes nothing to the writes that arrive while it runs.
  const Serial last = image_.serial();
  std::vector<size_t> order(targets.size());
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[random_.Below(i + 1)]);

  std::vector<std::error_code> results(targets.size());
  for (const size_t i : order) {
    const InodeNumber inode = InodeOf(targets[i]);
    // Filesystems that allocate late, or copy on write, find the disk full only now.
    const bool allocates = targets[i].kind != SyncTarget::Kind::kDirectory;
    if (const int error = Announce({Call::Kind::kSync, inode, allocates})) {
      image_.FailSync(inode, random_);
      results[i] = {error, std::generic_category()};
    } else {
      image_.Sync(inode, last);
    }
  }
  return results;
}

}  // namespace clogfs::sim
