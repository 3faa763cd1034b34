#include "fusefs/mounts/daemon_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "clogengine/state/state_paths.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/mounts/owner.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

bool TryFlock(const Descriptor& file) {
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) ThrowErrno(errno, "lock", "global");
  return false;
}

bool HasFlock(const std::filesystem::path& fdinfo) {
  std::ifstream text(fdinfo);
  for (std::string word; text >> word;) {
    if (word == "FLOCK") return true;
  }
  return false;
}

// /proc/locks would name whoever took the lock, which may have passed it on and ended.
bool IsLockedByAStranger(const Descriptor& global, uid_t owner) {
  FileStatus locked{};
  Checked(fstat(global.get(), &locked), "stat", "global");
  if ((locked.st_mode & (S_IRGRP | S_IROTH)) == 0) return false;
  std::error_code gone;
  for (const auto& process : std::filesystem::directory_iterator("/proc", gone)) {
    FileStatus status{};
    if (stat(process.path().c_str(), &status) != 0 || status.st_uid == 0 || status.st_uid == owner)
      continue;
    for (std::filesystem::directory_iterator file(process.path() / "fdinfo", gone), end;
         file != end; file.increment(gone)) {
      const std::filesystem::path link = process.path() / "fd" / file->path().filename();
      if (HasFlock(*file) && stat(link.c_str(), &status) == 0 && status.st_dev == locked.st_dev &&
          status.st_ino == locked.st_ino)
        return true;
    }
  }
  return false;
}

Descriptor OpenFifo(const DataDirectory& data, const Descriptor& global, bool create) {
  const AsOwner as_owner(data);
  const std::string path = PathOf(StatePart::kLock);
  if (create) {
    MakeStateFolders(*LinuxDirectoryFrom(global.Duplicate(), "global"));
    if (mkfifoat(global.get(), path.c_str(), 0600) != 0 && errno != EEXIST)
      ThrowErrno(errno, "create", path);
  }
  return Descriptor(
      openat(global.get(), path.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
}

}  // namespace

// Each way takes its own lock before it looks at the other's.
Descriptor TryDaemonLock(const DataDirectory& data) {
  Descriptor global = OpenGlobalToLock(data);
  if (TryFlock(global)) {
    const Descriptor fifo = OpenFifo(data, global, false);
    return !fifo || TryFlock(fifo) ? std::move(global) : Descriptor();
  }
  if (!IsLockedByAStranger(global, data.owner)) return {};
  Descriptor fifo = OpenFifo(data, global, true);
  const bool is_ours = fifo && TryFlock(fifo) && IsLockedByAStranger(global, data.owner);
  return is_ours ? std::move(fifo) : Descriptor();
}

}  // namespace clogfs
