// systemd's units that bear on a cluster.

#pragma once

#include <optional>

#include "cli/setup/host_files.h"

namespace clogfs::setup {

inline constexpr const char* kLocalUnits = "/etc/systemd/system";
inline constexpr const char* kDropInName = "clogfs.conf";

struct ServerUnit {
  std::string name;
  // The packaged drop-in that starts this unit under "clogfs run". There is none for a unit whose
  // command is the administrator's own.
  std::string run_drop_in;
};

std::optional<ServerUnit> FindServerUnit(const Host& host);
std::string UnitOfProcess(const Host& host, pid_t process);
Path DropInOf(const Host& host, const std::string& unit);

// As "systemd-escape --path" has it.
std::string EscapedPath(const std::string& path);
// The instance of clogfs-watch@.service.
std::string WatchServiceOf(const Host& host);
// Whether the text has the name of an instance of that, or of clogfs@.service, for this cluster, by
// whatever path.
bool NamesItsService(const Host& host, const std::string& text);

}  // namespace clogfs::setup
