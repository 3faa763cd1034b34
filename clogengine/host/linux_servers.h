#pragma once

#include <memory>
#include <vector>

#include "clogengine/host/surroundings.h"
#include "clogengine/pg/data_directory.h"

namespace clogfs {

// This process, its parent and its grandparent.
std::vector<pid_t> OwnAncestry();

// Or is that process.
bool DescendsFrom(pid_t process, pid_t ancestor);

struct OwnMounts {
  std::shared_ptr<Directory> data;  // Opened in the namespace that has them.
  std::map<Slru, dev_t> devices;
  // Paths to the directories, if the mounts come over those only when a server starts.
  std::map<Slru, std::string> natives;
};

// Finds the server through postmaster.pid and /proc, or failing that through server_signs.h.
// `starters` is the ancestry of the process that was run as clogfs.
std::unique_ptr<Servers> MakeLinuxServers(DataDirectory data, const std::vector<pid_t>& starters,
                                          const OwnMounts& mounts);
// The mounts are whatever the SLRU directories' paths lead to during this call.
std::unique_ptr<Servers> MakeLinuxServers(const DataDirectory& data);

// By a signal, and not by a debugger.
bool IsStopped(pid_t process);

// For messages: "PID 4121", or where the server is if it has none here.
std::string Whereabouts(const Server& server);

}  // namespace clogfs
