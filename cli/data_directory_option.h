#pragma once

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>

#include "cli/command_line.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/data_directory.h"
#include "fusefs/mounts/mount_table.h"

namespace clogfs {

// -D DIR, or else PGDATA, as PostgreSQL's own tools have it.
class DataDirectoryOption {
 public:
  DataDirectoryOption() : DataDirectoryOption(std::vector<std::string>()) {}
  // `given` is for a command that reads -D itself.
  explicit DataDirectoryOption(const std::vector<std::string>& given) {
    if (const char* from_environment = std::getenv("PGDATA")) path_ = from_environment;
    if (!given.empty()) path_ = given.front();
  }

  void AddTo(CLI::App& app) {
    app.add_option("-D,--pgdata", path_, "The data directory (default: PGDATA)")->type_name("DIR");
  }

  DataDirectory Find() const { return FindDataDirectory(Given()); }

  // As Find would have it, for a folder that need not exist.
  std::string AbsolutePath() const {
    return (weakly_canonical(std::filesystem::absolute(Given())) / "").parent_path();
  }

  // For unmounting. An "rm -r" of a mounted cluster leaves little but the mounts.
  DataDirectory FindEvenIfDeleted() const try { return Find(); } catch (const Problem&) {
    const std::optional<DataDirectory> remains = FindWhateverItHolds();
    if (!remains || MountTable(*remains).Holders().empty()) throw;
    return *remains;
  }

  // Only its path and its owner. Empty if it is no folder.
  std::optional<DataDirectory> FindWhateverItHolds() const {
    FileStatus status{};
    if (stat(path_.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) {
      return std::nullopt;
    }
    return DataDirectory{std::filesystem::canonical(path_), {}, status.st_uid, status.st_gid};
  }

 private:
  const std::string& Given() const {
    if (!path_.empty()) return path_;
    throw Problem("no data directory was given", "",
                  "Use -D DIR, or set PGDATA. Note that sudo does not pass PGDATA on.",
                  Problem::Kind::kUsage);
  }

  std::string path_;
};

}  // namespace clogfs
