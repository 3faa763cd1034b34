#pragma once

#include <cerrno>
#include <system_error>

namespace clogfs {

// The next step after a failed system call that has no wording of its own.
inline const char* HintFor(std::error_code error) {
  switch (error.value()) {
    case EACCES:
    case EPERM:
      return "Check the owner and the mode of that file, and of each folder above it. Even when "
             "root starts it, clogfs reads and writes as the data directory's owner.";
    case EROFS:
      return "Remount the filesystem read-write. If it turned read-only by itself, look at the "
             "kernel's log first.";
    case ENOSPC:
    case EDQUOT:
      return "Make room on that filesystem, and try again.";
    case EMFILE:
      return "Raise the limit with \"ulimit -n\", or with LimitNOFILE in a systemd unit.";
    case ENFILE:
    case ENOMEM:
    case EAGAIN:
      return "The machine is short of memory, processes or open files. Free some, and try again.";
    case ENOTCONN:
    case ECONNABORTED:
      return "A daemon has died or is ending. \"clogfs unmount\" clears the mounts that it leaves.";
    case ENOENT:
    case ENOTDIR:
      return "Check the path, and that nothing is moving or deleting it.";
    case EIO:
      return "Look at the kernel's log for a failing disk.";
    default:
      return "";
  }
}

}  // namespace clogfs
