// Puts clogfs under Patroni, through a bin_dir in which wrappers stand in for three programs.

#pragma once

#include "cli/setup/changes.h"

namespace clogfs::setup {

// The settings file that names this cluster: one in the usual places, of a running Patroni, or that
// `Wrap` was given. Empty if there is none.
Path FindPatroniFile(const Host& host);
// Whether that file's bin_dir starts clogfs.
bool IsWrapped(const Host& host, const Path& file);

// `shared` is where the package has put its files.
void Wrap(const Host& host, const Path& file, const Path& shared, Plan& plan);
// False if the file was not changed by `Wrap`.
bool Unwrap(const Host& host, const Path& file, Plan& plan);
// For what `Wrap` has made, once no file names it.
void RemoveWrappers(const Host& host, Plan& plan);

}  // namespace clogfs::setup
