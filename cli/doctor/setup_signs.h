// What shows that a cluster is meant to run under clogfs, once pg_rewind or a restore has deleted
// the state folder.

#pragma once

#include <filesystem>

#include "clogengine/pg/data_directory.h"

namespace clogfs::doctor {

struct SetupSigns {
  std::string file;  // One that starts clogfs for this cluster. Empty if none was found.
  bool rewound = false;
};

// Looks at fstab, systemd's units and Patroni's settings, as docs/setup.md has them, under `root`.
SetupSigns FindSetupSigns(const DataDirectory& data, const std::filesystem::path& root = "/");

}  // namespace clogfs::doctor
