#include <iostream>

#include "lab/commands.h"

int main(int argc, char** argv) {
  clogfs::Program program{
      "clogfs-lab",
      "clogfs-lab runs clogfs under real PostgreSQL, on scratch clusters. It needs root.",
      "Examples:\n"
      "  sudo clogfs-lab demo"};
  for (const auto make : {clogfs::lab::MakeDemoCommand}) program.commands.push_back(make());
  return static_cast<int>(RunProgram(program, {argv + 1, argv + argc}, {std::cout, std::cerr}));
}
