#include "fusefs/mounts/mount_namespace.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <filesystem>
#include <future>

namespace clogfs {

Descriptor OpenMountNamespaceOf(pid_t process) {
  const std::string path = fmt::format("/proc/{}/ns/mnt", process);
  Descriptor opened(Checked(open(path.c_str(), O_RDONLY | O_CLOEXEC), "open", path));
  const bool is_ours = std::filesystem::equivalent(opened.ProcPath(), "/proc/self/ns/mnt");
  return is_ours ? Descriptor() : std::move(opened);
}

void InMountNamespace(const Descriptor& mount_namespace,
                      const std::function<void(const std::string& proc)>& work) {
  if (!mount_namespace) return work("/proc");
  const Descriptor proc(Checked(open("/proc", O_PATH | O_CLOEXEC), "open", "/proc"));
  // A thread with a root and a working directory of its own can go there alone.
  std::async(std::launch::async, [&] {
    Checked(unshare(CLONE_FS), "enter a mount namespace");
    Checked(setns(mount_namespace.get(), CLONE_NEWNS), "enter a mount namespace");
    Checked(fchdir(proc.get()), "change to", "/proc");
    work(".");
  }).get();
}

void InNewMountNamespace(const Descriptor& folder, const std::function<void()>& work) {
  std::async(std::launch::async, [&] {
    Checked(unshare(CLONE_FS), "make a mount namespace");
    Checked(fchdir(folder.get()), "change to a folder");
    Checked(unshare(CLONE_NEWNS), "make a mount namespace");
    Checked(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
    work();
  }).get();
}

}  // namespace clogfs
