#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <future>

#include "iosched/descriptor.h"

namespace clogfs::lab {

// Runs `work` with a system call failing, as a container's filter would have it. That holds for
// the processes that it starts, too.
template <typename Work>
auto WithForbidden(uint32_t system_call, uint32_t error, Work work) {
  const auto forbid_and_work = [&] {
    std::array<sock_filter, 4> steps = {{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, system_call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    }};
    const sock_fprog filter{steps.size(), steps.data()};
    // Root need not, so fusermount3 can still work.
    if (geteuid() != 0) Checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up new privileges");
    Checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), "install a seccomp filter");
    return work();
  };
  return std::async(std::launch::async, forbid_and_work).get();
}

}  // namespace clogfs::lab
