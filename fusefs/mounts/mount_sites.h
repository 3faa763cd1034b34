// Checking and opening the places that clogfs mounts over.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "clogengine/pg/data_directory.h"
#include "iosched/descriptor.h"

namespace clogfs {

struct MountSite {
  std::optional<Slru> slru;  // Empty for the gate.
  std::string path;          // From the data directory.
  Descriptor place;
};

struct MountSites {
  NativeFiles files;
  std::vector<MountSite> sites;  // The gate is last.
};

// Opens everything with the owner's rights. Throws a Problem unless all of it is the owner's own,
// and pg_control verifies.
// With `restore_folders`, it first makes an SLRU directory that is gone, if there is a copy to fill
// it from.
MountSites OpenMountSites(const DataDirectory& data, bool restore_folders = false);

// Only the directories, by their paths from `folder`.
std::vector<MountSite> OpenSlruSites(const DataDirectory& data, const Descriptor& folder,
                                     bool restore_folders);

// Throws a Problem if a link leads one of the sites out of `folder`, where no cover hides it.
void RequireHideable(const DataDirectory& data, const Descriptor& folder);
// For a Problem's hint.
inline constexpr const char* kWhatVisibleMeans =
    "With --visible clogfs mounts anyway, and backup tools that keep to one filesystem then leave "
    "out pg_xact.";

// Throws a Problem if one runs: its open descriptors would bypass the mounts.
void RequireNoServer(const DataDirectory& data);

// The lock is held while covers are lifted, so root gets it through a mount that is nowhere.
Descriptor OpenGlobalToLock(const DataDirectory& data);

}  // namespace clogfs
