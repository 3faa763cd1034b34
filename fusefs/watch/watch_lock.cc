#include "fusefs/watch/watch_lock.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <csignal>

#include "clogengine/base/encoding.h"
#include "clogengine/base/problem.h"
#include "clogengine/host/process_watch.h"

namespace clogfs {
namespace {

constexpr const char* kWatchLocks = "/run/clogfs-watch.lock";
// It first finishes a mount that it has begun, which syncs the whole filesystem.
constexpr std::chrono::minutes kLongestWatcherExit(5);

struct flock ByteOf(const std::string& data_path) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = Crc32c(data_path), .l_len = 1};
}

}  // namespace

Descriptor TakeWatchLock(const std::string& data_path) {
  Descriptor file(
      Checked(open(kWatchLocks, O_RDWR | O_CREAT | O_CLOEXEC, 0600), "open", kWatchLocks));
  struct flock byte = ByteOf(data_path);
  if (fcntl(file.get(), F_SETLK, &byte) == 0) return file;
  throw Problem(fmt::format("clogfs is already watching \"{}\"", data_path), "",
                "\"clogfs disable\" ends that.");
}

pid_t FindWatcher(const std::string& data_path) {
  const Descriptor file(open(kWatchLocks, O_RDONLY | O_CLOEXEC));
  struct flock byte = ByteOf(data_path);
  return file && fcntl(file.get(), F_GETLK, &byte) == 0 && byte.l_type != F_UNLCK ? byte.l_pid : 0;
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
