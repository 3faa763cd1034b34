#include <iostream>

#include "lab/commands.h"

namespace clogfs::lab {
namespace {

Program LabProgram() {
  Program program{
      "clogfs-lab",
      "clogfs-lab runs clogfs under real PostgreSQL, on scratch clusters. It needs root.",
      "Examples:\n"
      "  sudo clogfs-lab demo\n"
      "  sudo clogfs-lab crash --cuts 20"};
  for (const auto make : {MakeDemoCommand, MakeCrashCommand, MakeOutagesCommand, MakeMishapsCommand,
                          MakeRescuesCommand, MakeSoakCommand, MakeBenchCommand, MakeDiskCommand,
                          MakeAlteredMountCommand}) {
    program.commands.push_back(make());
  }
  return program;
}

}  // namespace
}  // namespace clogfs::lab

int main(int argc, char** argv) {
  return static_cast<int>(
      RunProgram(clogfs::lab::LabProgram(), {argv + 1, argv + argc}, {std::cout, std::cerr}));
}
