// The subcommands of clogfs-crash.

#pragma once

#include <functional>

#include "cli/command_line.h"
#include "clogengine/base/problem.h"
#include "rig/sandbox.h"

namespace clogfs::crash {

inline constexpr const char* kProgramName = "clogfs-crash";

std::unique_ptr<Command> MakeRunCommand();
std::unique_ptr<Command> MakeReplayCommand();

// Exit code 1 says that a fault was found, so whatever else goes wrong has 2.
inline ExitCode Reported(Console console, const std::function<ExitCode()>& body) try {
  return body();
} catch (const std::exception& error) {
  console.err << Problem::From(error).Report(kProgramName);
  return ExitCode::kUsage;
}

// Runs `body` in a sandbox, with its scratch folder as the working directory. That stays in reach
// whatever is mounted over its path.
inline ExitCode InScratchFolder(Console console, const std::function<ExitCode()>& body,
                                rig::Terminal terminal = rig::Terminal::kLeft) {
  const auto in_scratch = [&](const rig::Path& scratch) {
    return static_cast<int>(Reported(console, [&] {
      current_path(scratch);
      return body();
    }));
  };
  return static_cast<ExitCode>(rig::RunInSandbox(in_scratch, terminal));
}

}  // namespace clogfs::crash
