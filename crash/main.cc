#include <spdlog/spdlog.h>

#include <iostream>

#include "crash/commands.h"

int main(int argc, char** argv) {
  spdlog::set_level(spdlog::level::off);  // A request that fails is the workload's business.
  clogfs::Program program{
      clogfs::crash::kProgramName,
      "clogfs-crash cuts the power under your SQL, extension or script, and checks what is left.",
      "Examples:\n"
      "  sudo clogfs-crash run --pg /usr/lib/postgresql/18/bin --sql script.sql\n"
      "  sudo clogfs-crash replay trace --state 12\n"
      "\n"
      "\"clogfs-crash COMMAND --help\" lists the options.\n"
      "Exit codes: 0 no fault, 1 a fault, 2 wrong usage, or a failure with no crash."};
  program.commands.push_back(clogfs::crash::MakeRunCommand());
  program.commands.push_back(clogfs::crash::MakeReplayCommand());
  return static_cast<int>(RunProgram(program, {argv + 1, argv + argc}, {std::cout, std::cerr}));
}
