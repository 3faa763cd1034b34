// Has the kernel treat some system calls otherwise, in one thread and whatever that starts.

#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <future>
#include <vector>

#include "iosched/descriptor.h"

namespace clogfs::rig {

// `action` and `flags` are seccomp's, and so is the result.
inline int FilterCalls(const std::vector<uint32_t>& calls, uint32_t action, unsigned flags = 0) {
  std::vector<sock_filter> steps = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const uint32_t call : calls) {
    steps.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
    steps.push_back(BPF_STMT(BPF_RET | BPF_K, action));
  }
  steps.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog filter{static_cast<uint16_t>(steps.size()), steps.data()};
  // Root need not, so fusermount3 can still work.
  if (geteuid() != 0) Checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up new privileges");
  return static_cast<int>(Checked(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                          flags | SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter),
                                  "install a seccomp filter"));
}

// Runs `work` with a system call failing, as a container's filter would have it.
template <typename Work>
auto WithForbidden(uint32_t system_call, uint32_t error, Work work) {
  const auto forbid_and_work = [&] {
    FilterCalls({system_call}, SECCOMP_RET_ERRNO | error);
    return work();
  };
  return std::async(std::launch::async, forbid_and_work).get();
}

}  // namespace clogfs::rig
