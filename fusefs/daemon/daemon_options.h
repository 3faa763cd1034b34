#pragma once

#include <functional>
#include <memory>

#include "clogengine/host/linux_servers.h"
#include "clogengine/pg/data_directory.h"
#include "clogengine/rules/sync_policy.h"
#include "iosched/linux_disk.h"

namespace clogfs {

struct DaemonOptions {
  DataDirectory data;
  EngineSettings settings;
  std::vector<pid_t> starters = OwnAncestry();
  bool foreground = false;
  bool ends_with_its_server = false;  // Started by `clogfs run`.
  std::chrono::seconds hang_timeout{10};
  // Called in the worker, as the owner.
  std::function<std::unique_ptr<Disk>()> make_disk = MakeLinuxDisk;
};

}  // namespace clogfs
