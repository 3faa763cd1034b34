// What makes protection outlast restarts and reboots, by how the server is started, and what takes
// that back.

#pragma once

#include "cli/setup/changes.h"

namespace clogfs::setup {

struct Enabling : Plan {
  std::string found;  // How the server is started, as a clause.
  bool starts_under_run = false;
  bool has_other_setup = false;  // A drop-in, fstab or Patroni's bin_dir starts clogfs already.
};

// `prefix` is where clogfs is installed, such as /usr. Throws a Problem if it sees no safe way.
Enabling PlanEnabling(const Host& host, const Path& prefix);

struct Disabling : Plan {
  std::vector<Path> not_ours;  // They start clogfs too, and an administrator wrote them.
};

Disabling PlanDisabling(const Host& host);

}  // namespace clogfs::setup
