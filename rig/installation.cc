#include "rig/installation.h"

#include <fmt/core.h>
#include <glob.h>

#include <cstdio>
#include <cstring>
#include <sstream>

#include "clogengine/base/problem.h"

namespace clogfs::rig {
namespace {

constexpr const char* kHint =
    "Name the folder that holds postgres and initdb, as \"pg_config --bindir\" does. On Debian, "
    "the "
    "postgresql package installs them.";

bool HoldsServer(const Path& bindir) {
  std::error_code unreadable;
  return exists(bindir / "postgres", unreadable) && exists(bindir / "initdb", unreadable);
}

Path Search() {
  const char* variable = std::getenv("PATH");
  std::istringstream path(variable != nullptr ? variable : "");
  for (std::string folder; std::getline(path, folder, ':');) {
    if (HoldsServer(folder)) return folder;
  }
  glob_t found{};
  glob("/usr/{lib/postgresql/,pgsql-}*/bin", GLOB_BRACE, nullptr, &found);
  std::string newest;
  for (const char* folder : std::vector(found.gl_pathv, found.gl_pathv + found.gl_pathc)) {
    if (HoldsServer(folder) && strverscmp(folder, newest.c_str()) > 0) newest = folder;
  }
  globfree(&found);
  if (newest.empty()) throw Problem("found no PostgreSQL server", "", kHint);
  return newest;
}

}  // namespace

Installation Installation::Find(const std::string& bindir) {
  const Path given = bindir.empty() ? Search() : Path(bindir);
  if (!HoldsServer(given)) {
    throw Problem(fmt::format("\"{}\" holds no PostgreSQL server", bindir), "", kHint);
  }
  // A folder on PATH may hold links to only some of the programs.
  Installation found{canonical(given / "postgres").parent_path(), {}};
  const Outcome said = Run({{found.Tool("postgres"), "--version"}, ClusterUser()});
  int first = 0;
  int second = 0;
  if (sscanf(said.out.c_str(), "postgres (PostgreSQL) %d.%d", &first, &second) < 1) {
    throw Problem(
        fmt::format("cannot run \"{}\"", found.Tool("postgres")), said.err,
        fmt::format("It is run as UID {}, who must be able to reach it.", ClusterUser().uid));
  }
  found.version = {first * 100 + (first < 10 ? second : 0)};
  if (found.version < kPostgres94 || found.version > kPostgres19) {
    throw Problem(fmt::format("cannot run PostgreSQL {}", found.version.Name()),
                  "Only 9.4 to 19 are known.", kHint);
  }
  return found;
}

Path OwnProgram() { return std::filesystem::read_symlink("/proc/self/exe"); }

Path ClogfsBinary() { return OwnProgram().replace_filename("clogfs"); }

Path CrashBinary() { return OwnProgram().replace_filename("clogfs-crash"); }

}  // namespace clogfs::rig
