// The clogfs program and its subcommands.

#pragma once

#include <memory>

#include "cli/command_line.h"

namespace clogfs {

std::unique_ptr<Command> MakeMountCommand();
std::unique_ptr<Command> MakeRunCommand();
std::unique_ptr<Command> MakeUnmountCommand();
std::unique_ptr<Command> MakeStatusCommand();

Program ClogfsProgram();

}  // namespace clogfs
