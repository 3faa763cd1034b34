// What shows that a cluster is meant to run under clogfs, once pg_rewind or a restore has deleted
// the state folder.

#pragma once

#include "cli/setup/host_files.h"

namespace clogfs::setup {

// All that start clogfs for this cluster: fstab, systemd's units and Patroni's settings.
std::vector<Path> SetupFiles(const Host& host);

struct SetupSigns {
  std::string file;  // The first of those, or nothing.
  bool rewound = false;
};

SetupSigns FindSetupSigns(const Host& host);

}  // namespace clogfs::setup
