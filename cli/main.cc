#include <iostream>

#include "cli/program.h"

int main(int argc, char** argv) {
  return static_cast<int>(
      clogfs::RunProgram(clogfs::ClogfsProgram(), {argv + 1, argv + argc}, {std::cout, std::cerr}));
}
