#include "lab/outages/dirty_data.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "clogengine/base/problem.h"
#include "iosched/bytes.h"

namespace clogfs::lab {

DirtyData::DirtyData(const Path& file, uint64_t mib)
    : mib_(mib),
      file_(Checked(open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), "create",
                    file.native())) {
  struct statfs filesystem {};
  Checked(fstatfs(file_.get(), &filesystem), "examine", file.native());
  if (filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == RAMFS_MAGIC) {
    throw Problem("--dirty-mib needs a filesystem on a disk",
                  "The scratch folder is in memory, where nothing waits to be written.",
                  "Set TMPDIR to a folder on a disk.");
  }
}

uint64_t DirtyData::Renew() const {
  const std::string block(kMiB, 'd');
  for (uint64_t offset = 0; offset < mib_ * kMiB;) {
    offset += Checked(pwrite(file_.get(), block.data(), block.size(), offset), "write dirty data");
  }
  const std::string memory = ReadFile("/proc/meminfo");
  const std::string label = "\nDirty:";
  return std::stoull(memory.substr(memory.find(label) + label.size())) / 1024;
}

}  // namespace clogfs::lab
