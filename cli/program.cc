#include "cli/program.h"

namespace clogfs {

Program ClogfsProgram() {
  Program program{
      "clogfs",
      "clogfs batches the fsyncs of PostgreSQL's transaction-status files, and protects their "
      "pages.",
      "Examples:\n"
      "  sudo clogfs doctor -D /var/lib/postgresql/15/main\n"
      "  sudo clogfs enable -D /var/lib/postgresql/15/main\n"
      "  sudo clogfs status -D /var/lib/postgresql/15/main\n"
      "\n"
      "Run it as root or as the data directory's owner. \"clogfs COMMAND --help\" lists the "
      "options.\n"
      "Exit codes: 0 done, 1 failed or damage found, 2 wrong usage, 3 not mounted,\n"
      "4 no usable data directory."};
  for (const auto make :
       {MakeEnableCommand, MakeDisableCommand, MakeRunCommand, MakeWatchCommand, MakeMountCommand,
        MakeAttachCommand, MakeUpgradeCommand, MakeTakeOverCommand, MakeUnmountCommand,
        MakeStatusCommand, MakeTraceCommand, MakeCheckCommand, MakeExplainCommand,
        MakeImpactCommand, MakeRepairCommand, MakeDoctorCommand}) {
    program.commands.push_back(make());
  }
  return program;
}

}  // namespace clogfs
