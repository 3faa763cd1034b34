#pragma once

#include <string>

#include "clogengine/pg/version.h"
#include "rig/process.h"

namespace clogfs::rig {

// A PostgreSQL to run.
struct Installation {
  Path bindir;
  PostgresVersion version;

  // With an empty `bindir`, looks on PATH and then where Debian and the PGDG packages install.
  static Installation Find(const std::string& bindir);

  std::string Tool(const std::string& name) const { return bindir / name; }
};

// The running program, and those that are installed beside it.
Path OwnProgram();
Path ClogfsBinary();
Path CrashBinary();

}  // namespace clogfs::rig
