// Single steps with one mount, by descriptor. They are for root, inside InMountNamespace.
#pragma once

#include "fusefs/mounts/mount_rows.h"

namespace clogfs {

bool HasTwinIn(const std::vector<MountRow>& rows, const MountRow& mount);
// With the mounts inside it.
Descriptor PrivateCloneOf(const Descriptor& folder, const std::filesystem::path& path);
// False if it is in use.
bool UnmountIfFree(const std::string& proc, const MountRow& mount);
// `detached` is a mount that is nowhere yet.
void MountAt(const Descriptor& detached, const Descriptor& place);
// Files that are open in it stay usable.
void DetachLazily(const std::string& proc, const Descriptor& root, const std::string& name);

}  // namespace clogfs
