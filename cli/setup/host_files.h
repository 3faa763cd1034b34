// Reads the machine's configuration files, as far as finding a cluster in them takes.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "clogengine/pg/data_directory.h"

namespace clogfs::setup {

using Path = std::filesystem::path;
using Lines = std::vector<std::string>;

// Without indentation and comments. What cannot be read has none.
Lines LinesOf(const Path& file);
bool Mentions(const Path& file, std::string_view words);
// In order of their names.
std::vector<Path> Within(const Path& folder);
// The last value in lines such as `name = 'value' # comment` or `name: value`.
std::string Setting(const Path& file, std::string_view name);
// Undoes fstab's "\040" for base 8, and systemd's "\x2d" for base 16.
std::string Unescaped(const std::string& text, int base);

// One cluster, which may have been deleted, on the machine whose files are under `root`.
struct Host {
  DataDirectory data;
  Path root = "/";

  Path Rooted(const Path& absolute) const { return root / absolute.relative_path(); }
  bool IsCluster(const Path& folder) const;
  // Whether this line of fstab mounts clogfs on it.
  bool IsMountedBy(const std::string& line) const;
};

}  // namespace clogfs::setup
