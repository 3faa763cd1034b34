// The server's settings, as `postgres -C` reads them from its files and its last command line.

#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "clogengine/pg/data_directory.h"

namespace clogfs::doctor {

// The defaults stand for a cluster as initdb leaves it.
struct ServerSettings {
  bool fsync = true;
  bool track_commit_timestamp = false;
  bool update_process_title = true;
  uint64_t shared_buffer_pages = 128 * kMiB / kPageBytes;
  std::chrono::seconds checkpoint_timeout{300};
  std::string config_file;  // Empty if the settings could not be read.
};

// The program and its arguments, from the content of postmaster.opts.
std::vector<std::string> ParsePostmasterOpts(std::string_view content);

// This runs a program that the owner can name, so the caller must have become the owner for good.
std::optional<ServerSettings> ReadServerSettings(const DataDirectory& data);

}  // namespace clogfs::doctor
