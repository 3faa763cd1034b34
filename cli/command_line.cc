#include "cli/command_line.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>

#include "clogengine/base/numbers.h"
#include "clogengine/base/problem.h"

namespace clogfs {
namespace {

class HelpFormatter final : public CLI::Formatter {
 public:
  explicit HelpFormatter(std::string command_words = {})
      : command_words_(std::move(command_words)) {
    label("SUBCOMMAND", "COMMAND");
    label("Positionals", "Arguments");
  }

  std::string make_usage(const CLI::App* app, std::string name) const override {
    std::string usage = Formatter::make_usage(app, name);
    return usage.insert(usage.find_last_not_of('\n') + 1, command_words_);
  }

  // In lines that fit beside the option's name.
  std::string make_option_desc(const CLI::Option* option) const override {
    constexpr size_t kColumns = 70;
    std::string text;
    for (const std::string& word : CLI::detail::split(option->get_description(), ' ')) {
      const size_t column = text.size() - (text.rfind('\n') + 1);
      if (column > 0) text += column + word.size() < kColumns ? ' ' : '\n';
      text += word;
    }
    return text;
  }

 private:
  std::string command_words_;
};

// Applies the validator, and words its refusal as clogfs does.
void Require(CLI::Option* option, CLI::Validator validator, const std::string& wanted) {
  option->transform(validator.operation([=](std::string& word) {
    if (validator(word).empty()) return std::string();
    throw Problem(fmt::format("invalid value \"{}\" for {}", word, option->get_name()),
                  "It must be " + wanted + ".");
  }));
}

// Throws for the first word that the parser found no place for.
void RefuseLeftovers(const CLI::App& app) {
  std::vector<std::string> words = app.remaining(true);
  std::erase(words, "--");
  if (words.empty()) return;
  const bool is_option = words[0].starts_with('-');
  const std::string quoted = "\"" + words[0] + "\"";
  if (app.remaining_size() > 0) {
    throw is_option ? Problem("unexpected option " + quoted, "Options go after the command.")
                    : Problem("unknown command " + quoted);
  }
  if (is_option) throw Problem("unknown option " + quoted);
  const bool takes_data = app.get_subcommands()[0]->get_option_no_throw("--pgdata") != nullptr;
  throw Problem("unexpected argument " + quoted,
                takes_data
                    ? "A data directory goes after -D, in quotes if it has spaces."
                    : "A value with spaces needs quotes, and a command to run goes after \"--\".");
}

ExitCode ParseAndRun(const Program& program, std::vector<std::string> arguments, Console console) {
  CLI::App app(program.summary, program.name);
  app.set_help_flag("-h,--help", "Show this help");
  app.set_version_flag("-V,--version", program.name + " " + CLOGFS_VERSION, "Show the version");
  app.require_subcommand(0, 1)->allow_extras()->footer(program.footer);
  app.formatter(std::make_shared<HelpFormatter>());
  std::map<const CLI::App*, Command*> commands;
  bool lacks_command_words = false;
  for (const auto& command : program.commands) {
    const Command::Description description = command->Describe();
    CLI::App* parser = app.add_subcommand(description.name, description.summary);
    parser->group(description.hidden ? "" : "Commands")
        ->footer("Examples:\n" + description.examples);
    command->AddOptions(*parser);
    commands[parser] = command.get();
    if (description.command_words == nullptr) continue;
    parser->formatter(std::make_shared<HelpFormatter>(
        description.needs_command_words ? " -- COMMAND..." : " [-- COMMAND...]"));
    if (arguments.empty() || arguments[0] != description.name) continue;
    // The parser would split a word such as "[a,b]", so it never sees them.
    const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
    if (dashes != arguments.end()) description.command_words->assign(dashes + 1, arguments.end());
    arguments.erase(dashes, arguments.end());
    lacks_command_words = description.needs_command_words && description.command_words->empty();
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
    throw usage(said.substr(0, said.find(':')) +
                (said.ends_with("missing") ? " needs a value" : " was given more than once"));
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

ExitCode ExitCodeFor(const Problem& problem) {
  switch (problem.kind()) {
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

void Console::Flush() const {
  if (out.flush()) return;
  throw Problem("could not write to standard output", "",
                "Check that its filesystem has room, or that its reader is still there.");
}

void AddNumber(CLI::App& app, const std::string& name, uint64_t& value, uint64_t least,
               uint64_t most, const std::string& help, const std::string& placeholder) {
  // CLI::Range would take 010 for eight, and -1 for the largest number.
  const auto decimal = [=](std::string& word) {
    const std::optional<uint64_t> number = ParseNumber<uint64_t>(word);
    if (!number || *number < least || *number > most) return "out of range";
    word = std::to_string(*number);
    return "";
  };
  const std::string limits = fmt::format("{} to {}", least, most);
  Require(app.add_option(name, value, help + ". From " + limits)->type_name(placeholder),
          {decimal, ""}, "a whole number from " + limits + ", with no unit");
}

void AddChoice(CLI::App& app, const std::string& name, std::string& value,
               const std::vector<std::string>& allowed, const std::string& help,
               const std::string& placeholder) {
  Require(
      app.add_option(name, value, help + " (default: " + value + ")")->type_name(placeholder),
      CLI::IsMember(allowed, CLI::ignore_case),
      fmt::format("{} or {}", fmt::join(allowed.begin(), allowed.end() - 1, ", "), allowed.back()));
}

ExitCode RunProgram(const Program& program, std::vector<std::string> arguments, Console console) {
  try {
    return ParseAndRun(program, std::move(arguments), console);
  } catch (const std::exception& error) {
    const Problem problem = Problem::From(error);
    console.out.flush();
    console.err << problem.Report(program.name);
    return ExitCodeFor(problem);
  }
}

}  // namespace clogfs
