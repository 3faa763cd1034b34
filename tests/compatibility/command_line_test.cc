// clogfs's subcommands, options and exit codes.

#include <fmt/format.h>

#include "cli/program.h"
#include "clogengine/pg/control_file.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using Options = std::set<std::string>;

std::string Signature(const Option& option) {
  if (std::holds_alternative<bool*>(option.target)) return option.names;
  if (std::holds_alternative<std::string*>(option.target)) return option.names + " TEXT";
  if (const auto* choice = std::get_if<Option::Choice>(&option.target)) {
    return fmt::format("{} {} = {}", option.names, fmt::join(choice->allowed, "|"), *choice->value);
  }
  if (const auto* number = std::get_if<Option::Number>(&option.target)) {
    return fmt::format("{} {}..{}", option.names, number->least, number->most);
  }
  return option.names + " TEXT...";
}

TEST(CommandLine, HasTheSubcommandsAndOptionsThatWerePromised) {
  const std::string data = "-D,--pgdata TEXT";
  const std::string format = "--format text|json = text";
  const auto daemon_options_and = [&](const char* own) {
    return Options{data,
                   "--mode auto|checkpoint|strict = auto",
                   "--cache-mib 1..1024",
                   "--log-mib 4..1024",
                   "--scrub-mib-per-second 1..4096",
                   "--scrub-hours 1..8760",
                   "--trash-mib 1..1048576",
                   "--trash-days 1..3650",
                   "--hang-seconds 1..3600",
                   "--allow-damage",
                   own};
  };
  std::map<std::string, Options> pinned = {
      {"run", daemon_options_and("-- COMMAND...")},
      {"mount", daemon_options_and("--foreground")},
      {"unmount", {data}},
      {"status", {data, "--format text|json|prometheus = text"}},
      {"trace", {data, format}},
      {"check", {data, format}},
      {"explain", {data, format, "xid TEXT"}},
      {"repair",
       {data, format, "--apply", "--accept", "--undo", "--allow-stale", "--xid TEXT...",
        "--segment TEXT..."}},
      {"doctor", {data, format, "--seconds 1..3600", "--xid-rate 1..100000000"}}};

  const Program program = ClogfsProgram();
  EXPECT_EQ(program.commands.size(), pinned.size());
  for (const auto& command : program.commands) {
    const Command::Description description = command->Describe();
    Options options;
    for (const Option& option : description.options) options.insert(Signature(option));
    if (description.command_words != nullptr) options.insert("-- COMMAND...");
    EXPECT_TRUE(pinned.contains(description.name)) << description.name;
    EXPECT_EQ(options, pinned[description.name]) << description.name;
  }
  for (const char* option : {"-h", "--help", "-V", "--version"}) {
    EXPECT_EQ(lab::Run({{lab::ClogfsBinary(), option}}).exit_code, 0) << option;
  }
}

// With no default, so that the compiler warns of a new code.
constexpr int Promised(ExitCode code) {
  switch (code) {
    case ExitCode::kDone:
      return 0;
    case ExitCode::kFailed:
      return 1;
    case ExitCode::kUsage:
      return 2;
    case ExitCode::kNotMounted:
      return 3;
    case ExitCode::kNoDataDirectory:
      return 4;
  }
  return -1;
}

class ExitCodes : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  void ExpectCode(ExitCode code, const std::vector<std::vector<std::string>>& commands) const {
    for (const std::vector<std::string>& command : commands) {
      const Outcome outcome = Clogfs(command);
      EXPECT_EQ(outcome.exit_code, Promised(code)) << command[0] << ": " << outcome.err;
    }
  }
};

TEST_F(ExitCodes, StayAsPromised) {
  const std::string xid =
      std::to_string(ParseControlFile(ReadFile(Control()), version()).value().next_xid - 1);
  ExpectCode(ExitCode::kUsage, {{"unknown"}, {"status", "--unknown"}, {"explain"}, {"run"}});
  ExpectCode(ExitCode::kNotMounted, {{"status"}, {"trace"}, {"unmount"}});
  ExpectCode(ExitCode::kDone, {{"check"}, {"explain", xid}, {"repair"}, {"doctor"}});
  Mount mount(data());
  ExpectCode(ExitCode::kDone, {{"status"}, {"check"}});
  ExpectCode(ExitCode::kFailed, {{"mount"}, {"repair", "--apply"}});
  mount.KillDaemon();
  ExpectCode(ExitCode::kNotMounted, {{"status"}, {"trace"}});
  ExpectCode(ExitCode::kFailed, {{"check"}, {"doctor"}});
  ExpectCode(ExitCode::kDone, {{"unmount"}, {"mount"}, {"unmount"}});

  remove_all(State());
  remove(Xact() / "0000");
  ExpectCode(ExitCode::kFailed, {{"check"}, {"explain", xid}, {"repair"}});
  remove(data() / "PG_VERSION");
  ExpectCode(ExitCode::kNoDataDirectory, {{"mount"},
                                          {"unmount"},
                                          {"status"},
                                          {"trace"},
                                          {"check"},
                                          {"explain", xid},
                                          {"repair"},
                                          {"doctor"}});
}

}  // namespace
}  // namespace clogfs::test
