// The clogfs program and its subcommands.

#pragma once

#include <memory>

#include "cli/command_line.h"

namespace clogfs {

std::unique_ptr<Command> MakeEnableCommand();
std::unique_ptr<Command> MakeDisableCommand();
std::unique_ptr<Command> MakeWatchCommand();
std::unique_ptr<Command> MakeMountCommand();
std::unique_ptr<Command> MakeRunCommand();
std::unique_ptr<Command> MakeAttachCommand();
std::unique_ptr<Command> MakeUpgradeCommand();
std::unique_ptr<Command> MakeTakeOverCommand();
std::unique_ptr<Command> MakeUnmountCommand();
std::unique_ptr<Command> MakeStatusCommand();
std::unique_ptr<Command> MakeCheckCommand();
std::unique_ptr<Command> MakeExplainCommand();
std::unique_ptr<Command> MakeImpactCommand();
std::unique_ptr<Command> MakeRepairCommand();
std::unique_ptr<Command> MakeTraceCommand();
std::unique_ptr<Command> MakeDoctorCommand();

Program ClogfsProgram();

}  // namespace clogfs
