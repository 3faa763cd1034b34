#include "fusefs/mounts/depot.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clogengine/base/problem.h"
#include "fusefs/mounts/cover.h"
#include "fusefs/mounts/mount_namespace.h"

namespace clogfs {
namespace {

std::string ShelfPath(size_t index) { return fmt::format("/{}", index); }

Descriptor MakeTmpfs() {
  const Descriptor context(Checked(fsopen("tmpfs", FSOPEN_CLOEXEC), "make a tmpfs"));
  Checked(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), "make a tmpfs");
  return Descriptor(Checked(fsmount(context.get(), FSMOUNT_CLOEXEC, 0), "make a tmpfs"));
}

// The copies would keep those filesystems in use after they have been unmounted everywhere else.
void DropAllButRoot(const MountRows& rows) {
  const int root = MountIdAt(AT_FDCWD, "/");
  for (const MountRow& row : rows.all()) {
    while (row.parent == root && row.path != "/" &&
           umount2(row.path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) {
    }
  }
}

}  // namespace

Descriptor MakeDepot(const std::vector<Descriptor>& detached) try {
  Descriptor depot;
  const Descriptor proc(Checked(open("/proc", O_PATH | O_CLOEXEC), "open", "/proc"));
  InNewMountNamespace(proc, [&] {
    const auto open_own = [&](const char* path) {
      return Descriptor(Checked(openat(proc.get(), path, O_RDONLY | O_CLOEXEC), "open", path));
    };
    depot = open_own("thread-self/ns/mnt");
    DropAllButRoot(MountRows::Read(open_own("thread-self/mountinfo")));
    MountAt(MakeTmpfs(), OpenPlace(AT_FDCWD, "/"));
    // That makes the tmpfs this thread's root, as it will be of each that comes here.
    Checked(setns(depot.get(), CLONE_NEWNS), "enter a mount namespace");
    for (size_t i = 0; i < detached.size(); ++i) {
      struct statx root {};
      Checked(statx(detached[i].get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &root),
              "stat a mount");
      const std::string path = ShelfPath(i);
      Checked(S_ISDIR(root.stx_mode) ? mkdir(path.c_str(), 0) : mknod(path.c_str(), S_IFREG, 0),
              "make a mount point");
      MountAt(detached[i], OpenPlace(AT_FDCWD, path));
    }
  });
  return depot;
} catch (const std::system_error& error) {
  throw Problem("cannot make a mount namespace", fmt::format("clogfs {}.", error.what()),
                "Root needs CAP_SYS_ADMIN and CAP_SYS_CHROOT for that, and in a container no "
                "AppArmor profile that forbids mounts. \"mount\" and \"run\" do without it if "
                "given --visible.");
}

Descriptor CloneFromDepot(const Descriptor& depot, size_t index) {
  Descriptor clone;
  InMountNamespace(depot, [&](const std::string& /*proc*/) {
    clone = Descriptor(
        Checked(open_tree(AT_FDCWD, ShelfPath(index).c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC),
                "clone a mount"));
  });
  return clone;
}

void EmptyDepot(const Descriptor& depot) {
  InMountNamespace(depot, [](const std::string& /*proc*/) {
    for (size_t i = 0; umount2(ShelfPath(i).c_str(), MNT_DETACH) == 0; ++i) {
      Checked(std::remove(ShelfPath(i).c_str()), "remove a mount point");
    }
  });
}

}  // namespace clogfs
