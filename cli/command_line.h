// Describes a program's subcommands, and runs one. This is the one place where a failure becomes a
// message and an exit code, and the only one that includes the option parser.

#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "cli/exit_code.h"

namespace clogfs {

struct Console {
  std::ostream& out;
  std::ostream& err;

  // Throws a Problem if any output was lost.
  void Flush() const;
};

struct Option {
  struct Choice {
    std::string* value;
    std::vector<std::string> allowed;  // Letter case does not matter.
  };
  struct Number {
    uint64_t* value;
    uint64_t least;
    uint64_t most;
  };

  std::string names;        // Such as "-D,--pgdata". Without dashes, a required argument.
  std::string placeholder;  // Such as "DIR".
  std::string help;
  // Where the value goes. What it holds beforehand is the default.
  std::variant<bool*, std::string*, std::vector<std::string>*, Choice, Number> target;
};

class Command {
 public:
  struct Description {
    std::string name;
    std::string summary;
    std::string examples;
    std::vector<Option> options;
    bool hidden = false;  // Left out of the program's help.
    // If set, the command needs another one after "--", and that goes here untouched.
    std::vector<std::string>* command_words = nullptr;
  };

  virtual ~Command() = default;
  virtual Description Describe() = 0;
  // Called once the options have their values. May throw a Problem.
  virtual ExitCode Run(Console console) = 0;
};

struct Program {
  std::string name;
  std::string summary;
  std::string footer;
  std::vector<std::unique_ptr<Command>> commands;
};

// `arguments` are those after the program's name.
ExitCode RunProgram(const Program& program, std::vector<std::string> arguments, Console console);

}  // namespace clogfs
