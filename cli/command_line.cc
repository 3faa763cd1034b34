#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>

#include "clogengine/problem.h"

namespace clogfs {
namespace {

ExitCode ExitCodeFor(Problem::Kind kind) {
  switch (kind) {
    case Problem::Kind::kUsage:
      return ExitCode::kUsage;
    case Problem::Kind::kNotMounted:
      return ExitCode::kNotMounted;
    case Problem::Kind::kNoDataDirectory:
      return ExitCode::kNoDataDirectory;
    default:
      return ExitCode::kFailed;
  }
}

class CommandWordsFormatter final : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* /*app*/, std::string name) const override {
    return "Usage: " + name + " [OPTIONS] -- COMMAND...\n";
  }
};

void AddOption(CLI::App& app, const Option& option) {
  if (auto* const* flag = std::get_if<bool*>(&option.target)) {
    app.add_flag(option.names, **flag, option.help);
    return;
  }
  CLI::Option* added = nullptr;
  if (auto* const* text = std::get_if<std::string*>(&option.target)) {
    added = app.add_option(option.names, **text, option.help);
  } else if (auto* const* list = std::get_if<std::vector<std::string>*>(&option.target)) {
    added = app.add_option(option.names, **list, option.help)->allow_extra_args(false);
  } else if (const auto* choice = std::get_if<Option::Choice>(&option.target)) {
    added = app.add_option(option.names, *choice->value, option.help)
                ->transform(CLI::IsMember(choice->allowed, CLI::ignore_case));
  } else if (const auto* number = std::get_if<Option::Number>(&option.target)) {
    added = app.add_option(option.names, *number->value, option.help)
                ->check(CLI::Range(number->least, number->most).description(""));
  }
  added->type_name(option.placeholder)->required(!option.names.starts_with('-'));
}

ExitCode ParseAndRun(const Program& program, std::vector<std::string> arguments, Console console) {
  CLI::App app(program.summary, program.name);
  app.set_help_flag("-h,--help", "Show this help");
  app.set_version_flag("-V,--version", program.name + " " + CLOGFS_VERSION, "Show the version");
  app.require_subcommand(0, 1)->footer(program.footer);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  std::map<const CLI::App*, Command*> commands;
  bool lacks_command_words = false;
  for (const auto& command : program.commands) {
    const Command::Description description = command->Describe();
    CLI::App* parser = app.add_subcommand(description.name, description.summary);
    parser->group(description.hidden ? "" : "Commands")
        ->footer("Examples:\n" + description.examples);
    for (const Option& option : description.options) AddOption(*parser, option);
    commands[parser] = command.get();
    if (description.command_words == nullptr) continue;
    parser->formatter(std::make_shared<CommandWordsFormatter>());
    if (arguments.empty() || arguments[0] != description.name) continue;
    // The parser would split a word such as "[a,b]", so it never sees them.
    const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
    if (dashes != arguments.end()) description.command_words->assign(dashes + 1, arguments.end());
    arguments.erase(dashes, arguments.end());
    lacks_command_words = description.command_words->empty();
  }

  const auto usage = [&](const std::string& message) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    const std::string name = program.name + (chosen.empty() ? "" : " " + chosen[0]->get_name());
    return Problem(message, "", "Try \"" + name + " --help\".", Problem::Kind::kUsage);
  };
  try {
    std::reverse(arguments.begin(), arguments.end());  // As CLI11 wants them.
    app.parse(arguments);
  } catch (const CLI::Success& help) {
    app.exit(help, console.out, console.err);
    return ExitCode::kDone;
  } catch (const CLI::ParseError& error) {
    if (!lacks_command_words) throw usage(error.what());
  }
  if (lacks_command_words) throw usage("name the command to run after \"--\"");
  if (app.get_subcommands().empty()) throw usage("no command was given");
  return commands.at(app.get_subcommands()[0])->Run(console);
}

}  // namespace

ExitCode RunProgram(const Program& program, std::vector<std::string> arguments, Console console) {
  try {
    return ParseAndRun(program, std::move(arguments), console);
  } catch (const std::exception& error) {
    const Problem problem = Problem::From(error);
    console.out.flush();
    console.err << problem.Report(program.name);
    return ExitCodeFor(problem.kind());
  }
}

}  // namespace clogfs
