// What clogfs uses of glibc 2.36 and glibc 2.28 lacks. The portable build includes this before
// every file, so that the rest of the source need not know.

#pragma once

#include <sys/mount.h>
// It defines some of the same names, and so must come second.
#include <linux/mount.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>

// The sysroot's headers lack this number, which is the same on every architecture.
#define SYS_pidfd_open 434
#define SYS_pidfd_getfd 438
#define AT_RECURSIVE 0x8000
// Linux 5.8 gave the first of these spare words a name.
#define stx_mnt_id __spare2[0]

// From Linux 5.0, a seccomp filter can hand a call to another process.
#define SECCOMP_FILTER_FLAG_NEW_LISTENER (1UL << 3)
#define SECCOMP_RET_USER_NOTIF 0x7fc00000U
#define SECCOMP_USER_NOTIF_FLAG_CONTINUE 1UL
struct seccomp_notif {
  __u64 id;
  __u32 pid;
  __u32 flags;
  seccomp_data data;
};
struct seccomp_notif_resp {
  __u64 id;
  __s64 val;
  __s32 error;
  __u32 flags;
};
#define SECCOMP_IOCTL_NOTIF_RECV _IOWR('!', 0, seccomp_notif)
#define SECCOMP_IOCTL_NOTIF_SEND _IOWR('!', 1, seccomp_notif_resp)

inline pid_t gettid() { return static_cast<pid_t>(syscall(SYS_gettid)); }

inline int tgkill(pid_t process, pid_t thread, int signal) {
  return static_cast<int>(syscall(SYS_tgkill, process, thread, signal));
}

inline int close_range(unsigned first, unsigned last, int flags) {
  return static_cast<int>(syscall(SYS_close_range, first, last, flags));
}

// `check` and `doctor` also run on kernels that have no close_range.
inline void closefrom(int first) {
  if (close_range(first, ~0U, 0) == 0) return;
  for (int fd = first, end = getdtablesize(); fd < end; ++fd) close(fd);
}

inline int fsopen(const char* type, unsigned flags) {
  return static_cast<int>(syscall(SYS_fsopen, type, flags));
}

inline int fsconfig(int context, unsigned command, const char* key, const void* value, int aux) {
  return static_cast<int>(syscall(SYS_fsconfig, context, command, key, value, aux));
}

inline int fsmount(int context, unsigned flags, unsigned attributes) {
  return static_cast<int>(syscall(SYS_fsmount, context, flags, attributes));
}

inline int open_tree(int folder, const char* path, unsigned flags) {
  return static_cast<int>(syscall(SYS_open_tree, folder, path, flags));
}

inline int move_mount(int from, const char* from_path, int to, const char* to_path,
                      unsigned flags) {
  return static_cast<int>(syscall(SYS_move_mount, from, from_path, to, to_path, flags));
}

inline const char* sigabbrev_np(int signal) {
  static_assert(SIGBUS == 7 && SIGSYS == 31, "this architecture numbers its signals otherwise");
  constexpr std::array<const char*, 31> kNames = {
      "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1", "SEGV",
      "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN", "TTOU",
      "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS"};
  return signal >= SIGHUP && signal <= SIGSYS ? kNames.at(signal - SIGHUP) : nullptr;
}
