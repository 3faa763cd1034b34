// What libFuzzer's main calls. It ignores options that begin with two dashes, so those are ours:
//
//   clogfs-fuzz --list
//   clogfs-fuzz --target=NAME --write-seeds=FOLDER
//   clogfs-fuzz --target=NAME [LIBFUZZER_OPTION...] FOLDER|FILE

#include <filesystem>
#include <fstream>
#include <iostream>
#include <span>

#include "tests/fuzz/targets.h"

namespace clogfs::fuzz {
namespace {

Target chosen;

std::string ValueOf(std::string_view option, std::span<char*> arguments) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(option)) return std::string(argument.substr(option.size()));
  }
  return {};
}

void WriteSeeds(const std::filesystem::path& folder) {
  create_directories(folder);
  int number = 0;
  for (const Bytes& seed : chosen.seeds()) {
    std::ofstream(folder / ("seed-" + std::to_string(++number))) << seed;
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const std::span arguments(*argv, *argc);
  std::string names;
  for (const Target& target : AllTargets()) {
    names += std::string(" ") + target.name;
    if (target.name == ValueOf("--target=", arguments)) chosen = target;
  }
  if (arguments.back() == std::string_view("--list")) {
    std::cout << names.substr(1) << "\n";
    std::exit(0);
  }
  if (chosen.run == nullptr) {
    std::cerr << "clogfs-fuzz: error: the target must be one of:" << names << "\n";
    std::exit(2);
  }
  if (const std::string folder = ValueOf("--write-seeds=", arguments); !folder.empty()) {
    WriteSeeds(folder);
    std::exit(0);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    chosen.run({data, size});
  } catch (const BrokenProperty& broken) {
    std::cerr << "clogfs-fuzz: error: it does not hold that " << broken.property << "\n";
    std::abort();
  }
  return 0;
}

}  // namespace clogfs::fuzz
