#include "cli/doctor/machine_checks.h"

#include <fmt/core.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "clogengine/base/problem.h"
#include "fusefs/mounts/kernel_needs.h"
#include "fusefs/mounts/mounting.h"
#include "iosched/linux_disk.h"

namespace clogfs::doctor {
namespace {

using std::chrono::seconds;

// With the default --hang-seconds: how long a worker may be frozen, and how long on one request,
// such as a barrier on a stalled disk. Its successor then needs time for the same request.
constexpr seconds kFrozenTime(10);
constexpr seconds kStuckTime = 30 * kFrozenTime;
constexpr seconds kLeastTimeout(60);
constexpr seconds kAmpleTimeout = 2 * kStuckTime;

// 0 on a kernel that has no such setting.
seconds FuseSetting(const std::string& name) {
  int64_t value = 0;
  std::ifstream("/proc/sys/fs/fuse/" + name) >> value;
  return seconds(value);
}

// Empty if it is not on PATH.
std::optional<FileStatus> FindFusermount() {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/usr/bin:/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    FileStatus status{};
    if (stat((folder + "/fusermount3").c_str(), &status) == 0) return status;
  }
  return std::nullopt;
}

}  // namespace

Finding CheckKernel() {
  utsname system{};
  Checked(uname(&system), "read the kernel's version");
  try {
    RequireCapableKernel();
  } catch (const Problem& problem) {
    return {"kernel", Level::kProblem,
            fmt::format("clogfs cannot mount on Linux {}. {}", system.release, problem.detail()),
            problem.hint()};
  }
  return {"kernel", Level::kOk,
          fmt::format("Linux {} has each system call that clogfs needs.", system.release)};
}

// clogfs asks for no timeout, so it gets the lesser of those that are set.
Finding JudgeRequestTimeout(seconds by_default, seconds at_most) {
  const bool capped = at_most > seconds(0) && (by_default == seconds(0) || at_most < by_default);
  const seconds timeout = capped ? at_most : by_default;
  if (timeout == seconds(0)) {
    return {"fuse_timeout", Level::kOk, "The kernel sets no time limit on FUSE requests."};
  }
  const std::string limit = fmt::format(
      "fs.fuse.{}_request_timeout has the kernel end a mount for good, which stops the server, "
      "once a request has waited {} s.",
      capped ? "max" : "default", timeout.count());
  if (timeout >= kAmpleTimeout) {
    return {"fuse_timeout", Level::kNote,
            limit + " That leaves time for a takeover, unless --hang-seconds is raised."};
  }
  return {
      "fuse_timeout", timeout < kLeastTimeout ? Level::kProblem : Level::kWarning,
      fmt::format("{} A frozen worker is replaced after {} s, and a sync on a slow disk is "
                  "given {} s.",
                  limit, kFrozenTime.count(), kStuckTime.count()),
      fmt::format("Set fs.fuse.default_request_timeout and fs.fuse.max_request_timeout to 0, or "
                  "to {} or more. A mount keeps the limit with which it was made.",
                  kAmpleTimeout.count())};
}

Finding CheckRequestTimeout() {
  return JudgeRequestTimeout(FuseSetting("default_request_timeout"),
                             FuseSetting("max_request_timeout"));
}

Finding CheckFuse() {
  try {
    RequireFuseDevice();
  } catch (const Problem& problem) {
    const bool root_could = geteuid() != 0 && access("/dev/fuse", F_OK) == 0;
    return {"fuse", root_could ? Level::kNote : Level::kProblem,
            "This user cannot open /dev/fuse: " + problem.detail(), problem.hint()};
  }
  const std::optional<FileStatus> fusermount = FindFusermount();
  if (fusermount && fusermount->st_uid == 0 && (fusermount->st_mode & S_ISUID) != 0) {
    return {"fuse", Level::kOk, "/dev/fuse opens, and fusermount3 is installed."};
  }
  return {"fuse", Level::kNote,
          fmt::format("/dev/fuse opens, but fusermount3 is {}, so only root can mount.",
                      fusermount ? "not setuid root" : "not on PATH"),
          "To mount as the data directory's owner, install the fuse3 package."};
}

Finding CheckIoUring() {
  if (MakeUringDisk()) return {"io_uring", Level::kOk, "Syncs can use io_uring."};
  return {"io_uring", Level::kNote,
          "io_uring is forbidden here, so syncs use threads. They are just as safe.",
          "The cause is usually a container's seccomp profile, or kernel.io_uring_disabled."};
}

}  // namespace clogfs::doctor
