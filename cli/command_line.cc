#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>

#include "cli/option_values.h"
#include "clogengine/base/problem.h"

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
    app.add_flag(option.names, **flag, HelpOf(option));
    return;
  }
  const CLI::callback_t store = [option](const CLI::results_t& words) {
    StoreValue(option, words);
    return true;
  };
  std::string placeholder = option.placeholder;
  if (const auto* choice = std::get_if<Option::Choice>(&option.target)) {
    placeholder += ":{" + CLI::detail::join(choice->allowed) + "}";  // Completion reads this.
  }
  app.add_option(option.names, store, HelpOf(option))
      ->take_all()
      ->type_name(placeholder)
      ->required(!option.names.starts_with('-'));
}

// Throws for the first word that the parser found no place for.
void RefuseLeftovers(const CLI::App& app) {
  std::vector<std::string> words = app.remaining(true);
  std::erase(words, "--");
  if (words.empty()) return;
  const bool is_option = words[0].starts_with('-');
  const std::string quoted = "\"" + words[0] + "\"";
  const auto refusal = [](const std::string& message, const std::string& detail) {
    return Problem(message, detail, "", Problem::Kind::kUsage);
  };
  if (app.remaining_size() > 0) {
    throw is_option ? refusal("unexpected option " + quoted, "Options go after the command.")
                    : refusal("unknown command " + quoted, "");
  }
  if (is_option) throw refusal("unknown option " + quoted, "");
  const bool takes_data = app.get_subcommands()[0]->get_option_no_throw("--pgdata") != nullptr;
  throw refusal("unexpected argument " + quoted,
                takes_data ? "A data directory goes after -D, in quotes if it has spaces." : "");
}

ExitCode ParseAndRun(const Program& program, std::vector<std::string> arguments, Console console) {
  CLI::App app(program.summary, program.name);
  app.set_help_flag("-h,--help", "Show this help");
  app.set_version_flag("-V,--version", program.name + " " + CLOGFS_VERSION, "Show the version");
  app.require_subcommand(0, 1)->allow_extras()->footer(program.footer);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("Positionals", "Arguments");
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

  const auto usage = [&](const std::string& message, const std::string& detail = {}) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    const std::string name = program.name + (chosen.empty() ? "" : " " + chosen[0]->get_name());
    return Problem(message, detail, "Try \"" + name + " --help\".", Problem::Kind::kUsage);
  };
  std::ranges::replace(arguments, std::string("-?"), "--help");  // As in PostgreSQL's tools.
  try {
    std::reverse(arguments.begin(), arguments.end());  // As CLI11 wants them.
    app.parse(arguments);
    if (!lacks_command_words) RefuseLeftovers(app);
  } catch (const CLI::Success& help) {
    app.exit(help, console.out, console.err);
    return ExitCode::kDone;
  } catch (const CLI::ArgumentMismatch& error) {
    const std::string said = error.what();  // Such as "--pgdata: 1 required DIR missing".
    throw usage(said.substr(0, said.find(':')) + " needs a value");
  } catch (const CLI::ParseError& error) {
    throw usage(error.what());
  } catch (const Problem& problem) {
    throw usage(problem.what(), problem.detail());
  }
  if (lacks_command_words) throw usage("name the command to run after \"--\"");
  if (app.get_subcommands().empty()) throw usage("no command was given");
  return commands.at(app.get_subcommands()[0])->Run(console);
}

}  // namespace

void Console::Flush() const {
  if (out.flush()) return;
  throw Problem("could not write to standard output", "",
                "Check that its filesystem has room, or that its reader is still there.");
}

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
