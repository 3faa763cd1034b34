#include "clogengine/audit/cluster/links.h"

#include <fmt/format.h>
#include <glob.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "clogengine/pg/postmaster_opts.h"

namespace clogfs {
namespace {

using Path = std::filesystem::path;

constexpr const char* kUsualPlaces =
    "{/var/lib/postgresql/*/*,/var/lib/postgresql/data,/var/lib/pgsql/data,/var/lib/pgsql/*/data,/"
    "proc/[0-9]*/cwd}";

// Empty if it cannot be followed. The end of it need not exist.
Path RealPath(const Path& path) {
  std::error_code ignored;
  return weakly_canonical(path, ignored);
}

bool IsWithin(const Path& path, const Path& folder) {
  return (path.native() + "/").starts_with(folder.native() + "/");
}

bool IsCluster(const Path& folder) {
  std::error_code ignored;
  return exists(folder / kControlFilePath, ignored);
}

std::vector<Path> Matching(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), GLOB_BRACE | GLOB_NOSORT, nullptr, &found);
  std::vector<Path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

// Where its last server ran. Empty if that cannot be told.
Path OriginOf(const Path& cluster) {
  const std::vector<std::string> command = LastServerCommand(cluster);
  const auto option = std::ranges::find(command, "-D");
  const Path origin = command.end() - option > 1 ? *(option + 1) : "";
  return origin.is_absolute() ? RealPath(origin) : Path();
}

struct Neighbours {
  Neighbours(const Path& own, const std::vector<std::string>& named) {
    std::vector<Path> places = Matching(kUsualPlaces);
    places.insert(places.end(), named.begin(), named.end());
    places.push_back(OriginOf(own));
    std::error_code ignored;
    for (const auto& sibling : std::filesystem::directory_iterator(own.parent_path(), ignored))
      places.push_back(sibling);
    // One whose last server ran here is a copy of this, and its links are borrowed.
    for (const Path& place : places) {
      if (!place.empty() && IsCluster(place) && RealPath(place) != own && OriginOf(place) != own)
        clusters.insert(RealPath(place));
    }
    for (const Path& file : Matching("/proc/[0-9]*/fd/*")) {
      if (!IsWithin(file, fmt::format("/proc/{}", getpid())))
        folders_in_use.insert(read_symlink(file, ignored).parent_path());
    }
  }

  std::set<Path> clusters;
  std::set<Path> folders_in_use;
};

}  // namespace

std::vector<std::string> ClustersOfThisHost() {
  std::set<std::string> clusters;
  std::error_code ignored;
  for (const Path& place : Matching(kUsualPlaces)) {
    // A container's server may work at a path that leads elsewhere here.
    if (exists(place / "PG_VERSION", ignored) && exists(place / "global", ignored) &&
        equivalent(place, RealPath(place), ignored))
      clusters.insert(RealPath(place));
  }
  return {clusters.begin(), clusters.end()};
}

LinkTest MakeLinkTest(const DataDirectory& data, const std::vector<std::string>& others,
                      bool server_runs) {
  return [own = Path(data.path), others, server_runs,
          near = std::optional<Neighbours>()](const std::string& path) mutable -> std::string {
    const Path real = RealPath(own / path);
    std::error_code ignored;
    const bool is_file = is_regular_file(real, ignored);
    if (is_file && hard_link_count(real, ignored) > 1) return "it has another hard link";
    if (real.empty() || IsWithin(real, own)) return "";
    if (!near) near.emplace(own, others);
    const std::string leads = fmt::format("it leads to {:?}, which ", real.native());
    for (Path above = real; above.has_relative_path(); above = above.parent_path()) {
      if (IsCluster(above)) return leads + fmt::format("is in the cluster {:?}", above.native());
    }
    for (const Path& cluster : near->clusters) {
      if (RealPath(cluster / path) == real)
        return leads + fmt::format("the cluster {:?} uses too", cluster.native());
    }
    return !server_runs && near->folders_in_use.contains(is_file ? real.parent_path() : real)
               ? leads + "another process is using"
               : "";
  };
}

}  // namespace clogfs
