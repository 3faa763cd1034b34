#include "fusefs/mounts/mount_calls.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mount.h>

#include <algorithm>

#include "fusefs/mounts/mount_namespace.h"

namespace clogfs {

// A plain clone would be a peer of what it was made from.
Descriptor PrivateCloneOf(const Descriptor& folder, const std::filesystem::path& path) {
  Descriptor clone;
  InNewMountNamespace(folder, [&] {
    const Descriptor place = OpenPlace(AT_FDCWD, path);
    clone = Descriptor(
        Checked(open_tree(place.get(), "",
                          OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH),
                "clone the mount at", path.native()));
  });
  return clone;
}

// An open descriptor would count as a use, so this goes by its folder.
bool UnmountIfFree(const std::string& proc, const MountRow& mount) {
  const Descriptor folder = OpenPlace(AT_FDCWD, mount.path.parent_path());
  const std::filesystem::path name = mount.path.filename();
  return MountIdAt(folder.get(), name) == mount.id &&
         umount2(fmt::format("{}/self/fd/{}/{}", proc, folder.get(), name.native()).c_str(),
                 UMOUNT_NOFOLLOW | (mount.IsClogfs() ? MNT_DETACH : 0)) == 0;
}

bool HasTwinIn(const std::vector<MountRow>& rows, const MountRow& mount) {
  return std::ranges::any_of(rows, std::bind_front(&MountRow::IsTwinOf, mount));
}

void MountAt(const Descriptor& detached, const Descriptor& place) {
  Checked(move_mount(detached.get(), "", place.get(), "",
                     MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH),
          "put a mount in its place");
}

void DetachLazily(const std::string& proc, const Descriptor& root, const std::string& name) {
  Checked(umount2(fmt::format("{}/self/fd/{}", proc, root.get()).c_str(), MNT_DETACH), "unmount",
          name);
}

}  // namespace clogfs
