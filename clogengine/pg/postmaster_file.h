// What postmaster.pid says. It outlives a crash, and is copied along with a snapshot.

#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "iosched/disk.h"

namespace clogfs {

inline constexpr const char* kPostmasterFile = "postmaster.pid";

// The paths and numbers are those of the server's own namespaces.
struct PostmasterFile {
  struct SharedMemory {
    uint64_t key = 0;
    int id = 0;
  };

  pid_t pid = 0;
  // The PID, the data directory and the start time, which together name one run of a server. The
  // lock file of its socket begins with the same lines.
  std::string run;
  std::string data_directory;
  std::string socket_folder;  // Empty if it has no Unix socket, or none yet.
  std::string socket_name;
  std::optional<SharedMemory> shared_memory;  // Empty early in the server's start.
  std::pair<time_t, long> modified;
};

// Takes anything, and leaves blank what is not there.
PostmasterFile ParsePostmasterFile(std::string_view content);

// Empty if nothing has that name.
std::optional<PostmasterFile> ReadPostmasterFile(Directory& folder,
                                                 const std::string& name = kPostmasterFile);

}  // namespace clogfs
