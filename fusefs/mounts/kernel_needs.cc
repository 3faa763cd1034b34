#include "fusefs/mounts/kernel_needs.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "clogengine/base/problem.h"
#include "fusefs/mounts/mount_rows.h"

namespace clogfs {
namespace {

struct NeededCall {
  const char* name;
  long number;
  bool takes_privilege = false;  // So EPERM says nothing of the kernel.
};

constexpr std::array<NeededCall, 10> kNeededCalls = {{{"close_range", SYS_close_range},
                                                      {"memfd_create", SYS_memfd_create},
                                                      {"openat2", SYS_openat2},
                                                      {"pidfd_open", SYS_pidfd_open},
                                                      {"pidfd_send_signal", SYS_pidfd_send_signal},
                                                      {"fsopen", SYS_fsopen, true},
                                                      {"fsconfig", SYS_fsconfig, true},
                                                      {"fsmount", SYS_fsmount, true},
                                                      {"move_mount", SYS_move_mount, true},
                                                      {"open_tree", SYS_open_tree, true}}};

// No call accepts these arguments, so none does anything.
bool IsRefused(const NeededCall& call) {
  syscall(call.number, -1L, -1L, -1L, -1L, -1L, -1L);
  return errno == ENOSYS || (errno == EPERM && !call.takes_privilege);
}

}  // namespace

void RequireCapableKernel() {
  std::vector<std::string> missing;
  for (const NeededCall& call : kNeededCalls) {
    if (IsRefused(call)) missing.emplace_back(call.name);
  }
  if (MountIdAt(AT_FDCWD, "/") == 0) missing.emplace_back("statx with mount IDs");
  if (missing.empty()) return;
  throw Problem("cannot run on this kernel",
                fmt::format("It lacks or forbids {}.", fmt::join(missing, ", ")),
                "Linux 5.9 has them all, and some older kernels have had them added. In a "
                "container, update the seccomp profile.");
}

}  // namespace clogfs
