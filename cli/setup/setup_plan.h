// What makes protection outlast restarts and reboots, by how the server is started, and what takes
// that back.

#pragma once

#include "cli/setup/changes.h"

namespace clogfs::setup {

struct Enabling : Plan {
  std::string found;  // How the server is started, as a clause.
  // Whether clogfs is to wait for servers, as after "clogfs mount". Otherwise each start brings it.
  bool stays_mounted = false;
};

struct Wishes {
  Path patroni_file;
  bool visible = false;
};

// `prefix` is where clogfs is installed, such as /usr. Throws a Problem if it sees no safe way.
Enabling PlanEnabling(const Host& host, const Path& prefix, const Wishes& wishes);

struct Disabling : Plan {
  std::vector<Path> not_ours;  // They start clogfs too, and an administrator wrote them.
};

Disabling PlanDisabling(const Host& host);

bool SystemdRuns(const Host& host);

}  // namespace clogfs::setup
