// Recognises a cluster that Patroni runs.

#pragma once

#include "cli/setup/host_files.h"

namespace clogfs::setup {

// The settings file that names this cluster: one in the usual places, or of a running Patroni.
// Empty if there is none.
Path FindPatroniFile(const Host& host);
// Whether that file's bin_dir starts clogfs.
bool IsWrapped(const Host& host, const Path& file);

}  // namespace clogfs::setup
