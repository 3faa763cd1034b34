#include "cli/program.h"

namespace clogfs {

Program ClogfsProgram() {
  Program program{
      "clogfs",
      "clogfs batches the fsyncs of PostgreSQL's transaction-status files, and protects their "
      "pages.",
      "Examples:\n"
      "  clogfs mount -D /var/lib/postgresql/15/main\n"
      "  clogfs status -D /var/lib/postgresql/15/main\n"
      "\n"
      "Exit codes: 0 done, 1 failed, 2 wrong usage, 3 not mounted, 4 no usable data directory."};
  for (const auto make :
       {MakeRunCommand, MakeMountCommand, MakeUnmountCommand, MakeStatusCommand, MakeTraceCommand,
        MakeCheckCommand, MakeExplainCommand, MakeRepairCommand, MakeDoctorCommand}) {
    program.commands.push_back(make());
  }
  return program;
}

}  // namespace clogfs
