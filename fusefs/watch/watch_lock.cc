#include "fusefs/watch/watch_lock.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "clogengine/base/encoding.h"
#include "clogengine/base/problem.h"
#include "clogengine/host/process_watch.h"
#include "iosched/disk.h"

namespace clogfs {
namespace {

// It first finishes a mount that it has begun, which syncs the whole filesystem.
constexpr std::chrono::minutes kLongestWatcherExit(5);

std::string WatchLockPath(const std::string& data_path) {
  return fmt::format("/run/clogfs-watch-{:08x}.lock", Crc32c(data_path));
}

}  // namespace

WatchLock::WatchLock(const std::string& data_path)
    : path_(WatchLockPath(data_path)),
      file_(Checked(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), "open", path_)) {
  // The last holder may have removed the file between our open and our lock.
  FileStatus status{};
  if (lockf(file_.get(), F_TLOCK, 0) == 0 && fstat(file_.get(), &status) == 0 &&
      status.st_nlink > 0)
    return;
  throw Problem(fmt::format("clogfs is already watching \"{}\"", data_path), "",
                "\"clogfs disable\" ends that.");
}

WatchLock::~WatchLock() { unlink(path_.c_str()); }

pid_t FindWatcher(const std::string& data_path) {
  const Descriptor file(open(WatchLockPath(data_path).c_str(), O_RDONLY | O_CLOEXEC));
  struct flock lock = {.l_type = F_WRLCK};
  return file && fcntl(file.get(), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

void StopWatcher(const std::string& data_path) {
  const pid_t pid = FindWatcher(data_path);
  if (pid == 0) return;
  const ProcessWatch watcher(pid);
  watcher.Signal(SIGTERM);
  watcher.Signal(SIGCONT);
  if (watcher.WaitForExit(kLongestWatcherExit)) return;
  throw Problem(fmt::format("the watcher of \"{}\" has not exited", data_path),
                fmt::format("It is PID {}.", pid), "It is safe to kill it. Then run this again.");
}

}  // namespace clogfs
