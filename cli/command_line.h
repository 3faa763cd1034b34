// Describes a program's subcommands, and runs one. This is the one place where a failure becomes a
// message and an exit code.

#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "cli/exit_code.h"
#include "clogengine/base/problem.h"

// Its header is slow to compile, so only the files that add options include it.
namespace CLI {
class App;
}

namespace clogfs {

struct Console {
  std::ostream& out;
  std::ostream& err;

  // Throws a Problem if any output was lost.
  void Flush() const;
};

class Command {
 public:
  struct Description {
    std::string name;
    std::string summary;
    std::string examples;
    bool hidden = false;  // Left out of the program's help.
    // If set, the command takes another one after "--", and that goes here untouched.
    std::vector<std::string>* command_words = nullptr;
    bool needs_command_words = true;
  };

  virtual ~Command() = default;
  virtual Description Describe() = 0;
  virtual void AddOptions(CLI::App& app) = 0;
  // Called once the options have their values. May throw a Problem.
  virtual ExitCode Run(Console console) = 0;
};

// Adds an option that takes a decimal number. The help gains its limits.
void AddNumber(CLI::App& app, const std::string& name, uint64_t& value, uint64_t least,
               uint64_t most, const std::string& help, const std::string& placeholder = "N");

// Adds an option that takes one of some words, in any letter case. The help gains its default,
// which is what `value` holds now.
void AddChoice(CLI::App& app, const std::string& name, std::string& value,
               const std::vector<std::string>& allowed, const std::string& help,
               const std::string& placeholder);

ExitCode ExitCodeFor(const Problem& problem);

struct Program {
  std::string name;
  std::string summary;
  std::string footer;
  std::vector<std::unique_ptr<Command>> commands;
};

// `arguments` are those after the program's name.
ExitCode RunProgram(const Program& program, std::vector<std::string> arguments, Console console);

}  // namespace clogfs
