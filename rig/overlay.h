#pragma once

#include "rig/process.h"

namespace clogfs::rig {

// Shows `lower` at `target`, and keeps every change in the empty folder `changes`, where nothing is
// ever synced. It lasts as long as the mount namespace.
void MountOverlay(const Path& lower, const Path& changes, const Path& target);

// `options` are those of tmpfs.
void MountMemory(const Path& target, const std::string& options);

}  // namespace clogfs::rig
