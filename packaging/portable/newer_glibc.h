// What clogfs uses of glibc 2.36 and glibc 2.28 lacks. The portable build includes this before
// every file, so that the rest of the source need not know.

#pragma once

#include <sys/mount.h>
// It defines some of the same names, and so must come second.
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>

// The sysroot's headers lack this number, which is the same on every architecture.
#define SYS_pidfd_open 434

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
