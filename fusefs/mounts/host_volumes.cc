#include "fusefs/mounts/host_volumes.h"

#include <fcntl.h>

#include "fusefs/mounts/cover.h"
#include "fusefs/mounts/mount_namespace.h"

namespace clogfs {

void HostVolumes::Bring(const MountRow& volume) const {
  Descriptor clone;
  InMountNamespace(host_.mount_namespace(), [&](const std::string& /*proc*/) {
    if (MountIdAt(AT_FDCWD, volume.path) == volume.id)
      clone = PrivateCloneOf(OpenPlace(AT_FDCWD, "/"), volume.path);
  });
  if (clone) MountAt(clone, OpenPlace(AT_FDCWD, volume.path));
}

void HostVolumes::Follow() {
  // In this order, since what the kernel passes on comes with the host's own mount.
  const MountRows host = host_.Rows();
  MountRows own = own_.Rows();
  const std::vector<MountRow> before = std::exchange(known_, host.all());
  for (const MountRow& ours : std::vector(own.all().rbegin(), own.all().rend())) {
    if (ours.IsClogfs() || !HasTwinIn(before, ours) || HasTwinIn(host.all(), ours)) continue;
    if (!own.IsCover(ours) && !UnmountIfFree("/proc", ours)) known_.push_back(ours);
  }
  for (const MountRow& volume : host.all()) {
    if (HasTwinIn(own.all(), volume) || volume.IsClogfs() || host.IsCover(volume)) continue;
    const MountRow* parent = host.Find(volume.parent);
    if (parent == nullptr || !HasTwinIn(own.all(), *parent)) continue;
    const auto same = [&](const MountRow& one) {
      return one.id == volume.id && one.IsTwinOf(volume);
    };
    if (std::ranges::any_of(before, same)) continue;
    Bring(volume);
    own = own_.Rows();
  }
}

}  // namespace clogfs
