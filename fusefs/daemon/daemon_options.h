#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "clogengine/host/linux_servers.h"
#include "clogengine/pg/data_directory.h"
#include "clogengine/rules/sync_policy.h"
#include "iosched/linux_disk.h"

namespace clogfs {

struct DaemonOptions {
  DataDirectory data;
  EngineSettings settings;
  bool foreground = false;
  bool ends_with_its_server = false;  // Unlike the daemon of `clogfs mount`.
  bool serves_one_server = false;     // The command of `clogfs run` may start several.
  // The directories are mounted only under a server, beneath a cover. Otherwise they are visible.
  bool hides = false;
  // No mount namespace keeps other programs away, so a mount that no cover hides will not do.
  bool hides_from_all = false;
  std::chrono::seconds hang_timeout{10};

  // An upgrade does not carry these over.
  std::vector<pid_t> starters = OwnAncestry();
  // Called in the worker, as the owner.
  std::function<std::unique_ptr<Disk>()> make_disk = MakeLinuxDisk;
};

// For an upgrade. Add fields, and never rename one or change its unit.
void Fields(DaemonOptions& options, const auto& field) {
  field("path", options.data.path);
  field("postgres_version", options.data.version.number);
  field("owner", options.data.owner);
  field("group", options.data.group);
  field("mode", options.settings.mode);
  field("allow_damage", options.settings.allow_damage);
  field("log_bytes", options.settings.log_bytes);
  field("cache_bytes", options.settings.cache_bytes);
  field("most_unsynced_bytes", options.settings.most_unsynced_bytes);
  field("scrub_bytes_per_second", options.settings.scrub_bytes_per_second);
  field("scrub_seconds", options.settings.scrub_interval);
  field("reserve_bytes", options.settings.reserve_bytes);
  field("trash_bytes", options.settings.trash_bytes);
  field("trash_seconds", options.settings.trash_age);
  field("foreground", options.foreground);
  field("ends_with_its_server", options.ends_with_its_server);
  field("serves_one_server", options.serves_one_server);
  field("hides", options.hides);
  field("hides_from_all", options.hides_from_all);
  field("hang_seconds", options.hang_timeout);
}

}  // namespace clogfs
