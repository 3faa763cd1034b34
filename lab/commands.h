// The subcommands of clogfs-lab.

#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <memory>
#include <ostream>

#include "cli/command_line.h"
#include "clogengine/base/problem.h"
#include "lab/rig.h"

namespace clogfs::lab {

std::unique_ptr<Command> MakeDemoCommand();
std::unique_ptr<Command> MakeCrashCommand();
std::unique_ptr<Command> MakeOutagesCommand();
std::unique_ptr<Command> MakeMishapsCommand();
std::unique_ptr<Command> MakeRescuesCommand();
std::unique_ptr<Command> MakeSoakCommand();
std::unique_ptr<Command> MakeDiskCommand();
std::unique_ptr<Command> MakeBenchCommand();
std::unique_ptr<Command> MakeAlteredMountCommand();

inline void AddBindir(CLI::App& app, std::string& bindir) {
  app.add_option("--bindir", bindir, "The folder that holds postgres (default: search for one)")
      ->type_name("DIR");
}

enum class ScratchPlace { kInMemory, kOnDisk };

// Runs a command's body in a sandbox, and reports there what it throws.
inline ExitCode RunSandboxed(Console console,
                             const std::function<ExitCode(const Path& scratch)>& body,
                             ScratchPlace place = ScratchPlace::kInMemory) {
  return static_cast<ExitCode>(RunInSandbox([&](const Path& scratch) {
    try {
      if (place == ScratchPlace::kInMemory) KeepInMemory(scratch);
      return static_cast<int>(body(scratch));
    } catch (const std::exception& error) {
      console.err << Problem::From(error).Report("clogfs-lab");
      return static_cast<int>(ExitCode::kFailed);
    }
  }));
}

}  // namespace clogfs::lab
