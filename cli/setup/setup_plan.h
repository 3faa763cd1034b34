// What makes protection outlast restarts and reboots, by how the server is started, and what takes
// that back.

#pragma once

#include "cli/setup/changes.h"

namespace clogfs::setup {

struct Enabling : Plan {
  std::string found;  // How the server is started, as a clause.
  bool starts_under_run = false;
  bool has_other_setup = false;  // A file that is the administrator's own starts clogfs too.
  Plan watching;                 // Starts the watcher anew, which attaches to a running server.
};

bool IsEnabled(const Host& host);
// `prefix` is where clogfs is installed, such as /usr. These throw a Problem if they see no safe
// way.
void RequireServiceable(const Host& host, const Path& prefix);
Enabling PlanEnabling(const Host& host, const Path& prefix, const Lines& tuning);
// Leaves nothing behind that would unmount the next daemon.
Change UnmountForGood(const Host& host, pid_t worker);

struct Disabling : Plan {
  std::vector<Path> not_ours;  // They start clogfs too, and an administrator wrote them.
};

Disabling PlanDisabling(const Host& host);

}  // namespace clogfs::setup
