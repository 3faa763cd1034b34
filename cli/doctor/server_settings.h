// The server's settings, as `postgres -C` reads them from its files and its last command line.

#pragma once

#include <chrono>
#include <optional>
#include <string>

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

struct SettingsReading {
  std::optional<ServerSettings> settings;
  std::string rejection;  // Without them: PostgreSQL's words, if it found fault with the files.
};

// This runs a program that the owner can name, so the caller must have become the owner for good.
SettingsReading ReadServerSettings(const DataDirectory& data);

}  // namespace clogfs::doctor
