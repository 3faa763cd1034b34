// clogfs's subcommands, options and exit codes.

#include <regex>

#include "cli/exit_code.h"
#include "clogengine/pg/control_file.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using Options = std::set<std::string>;

// The entries under a heading of the help, each on one line.
std::vector<std::string> Section(const std::string& help, const std::string& heading) {
  const size_t start = help.find("\n" + heading + ":\n");
  if (start == std::string::npos) return {};
  std::istringstream lines(help.substr(start + heading.size() + 3));
  std::vector<std::string> entries;
  for (std::string line; std::getline(lines, line) && !line.empty();) {
    const size_t indent = line.find_first_not_of(' ');
    if (indent == 2) entries.emplace_back();
    entries.back() += line.substr(indent) + "  ";
  }
  return entries;
}

std::string Signature(const std::string& entry) {
  static const std::regex kChoice(R"((\S+) \w+:\{(\S+)\} .*\(default: +(\w+)\) +)");
  static const std::regex kNumber(R"((\S+) N .*From +(\d+) +to +(\d+) +)");
  static const std::regex kText(R"((\S+) [A-Z]+ (\.\.\.)?.*)");
  std::smatch match;
  if (std::regex_match(entry, match, kChoice)) {
    return std::regex_replace(match.format("$1 $2 = $3"), std::regex(","), "|");
  }
  if (std::regex_match(entry, match, kNumber)) return match.format("$1 $2..$3");
  if (std::regex_match(entry, match, kText)) return match.format("$1 TEXT$2");
  return entry.substr(0, entry.find(' '));
}

Options OptionsOf(const std::string& command) {
  const std::string help = rig::RunOrThrow({{rig::ClogfsBinary(), command, "--help"}});
  Options options;
  for (const char* heading : {"Arguments", "Options"}) {
    for (const std::string& entry : Section(help, heading)) options.insert(Signature(entry));
  }
  EXPECT_EQ(options.erase("-h,--help"), 1U) << command;
  if (Mentions(help, "[OPTIONS] -- COMMAND...")) options.insert("-- COMMAND...");
  return options;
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
                   "--visible",
                   own};
  };
  std::map<std::string, Options> pinned = {
      {"run", daemon_options_and("-- COMMAND...")},
      {"mount", daemon_options_and("--foreground")},
      {"watch", daemon_options_and("--foreground")},
      {"enable", daemon_options_and("--dry-run")},
      {"disable", {data, "--dry-run"}},
      {"unmount", {data}},
      {"status", {data, "--format text|json|prometheus = text"}},
      {"trace", {data, format}},
      {"check", {data + "...", "--all", "--format text|json|prometheus = text"}},
      {"explain", {data, format, "xid TEXT"}},
      {"repair",
       {data, format, "--apply", "--accept", "--undo", "--allow-stale", "--xid TEXT...",
        "--segment TEXT..."}},
      {"doctor", {data, format, "--seconds 1..3600", "--xid-rate 1..100000000"}},
      {"attach", daemon_options_and("--reserve-mib 1..1073741824")},
      {"upgrade", {data}}};
  for (const char* name : {"watch", "enable"}) pinned[name].insert("--reserve-mib 1..1073741824");
  for (const char* for_once : {"--allow-damage", "--visible"}) pinned["enable"].erase(for_once);
  for (const char* name : {"run", "mount"}) {
    pinned[name].insert({"--optional", "--reserve-mib 1..1073741824"});
  }

  pinned["impact"] = {data, format, "--xid TEXT...", "--segment TEXT..."};
  for (const char* name : {"check", "explain", "impact", "repair"}) {
    pinned[name].insert(
        {"--from TEXT...", "--restore-command TEXT", "--restore-timeout TEXT", "--jobs 1..1024"});
  }
  pinned["check"].insert("--deep");
  pinned["explain"].insert("--multixact TEXT");
  pinned["repair"].insert({"--hints", "--own-links", "--accept-loss", "--bindir TEXT",
                           "--salvage TEXT", "--unknown refuse|committed|aborted = refuse"});

  const auto commands = Section(rig::RunOrThrow({{rig::ClogfsBinary(), "--help"}}), "Commands");
  EXPECT_EQ(commands.size(), pinned.size());
  for (const std::string& entry : commands) {
    const std::string name = entry.substr(0, entry.find(' '));
    EXPECT_TRUE(pinned.contains(name)) << name;
    EXPECT_EQ(OptionsOf(name), pinned[name]) << name;
  }
  for (const char* option : {"-h", "--help", "-V", "--version"}) {
    EXPECT_EQ(rig::Run({{rig::ClogfsBinary(), option}}).exit_code, 0) << option;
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
  VisibleMount mount(data());
  ExpectCode(ExitCode::kDone, {{"status"}, {"check"}});
  ExpectCode(ExitCode::kFailed, {{"mount"}, {"repair", "--apply"}});
  mount.KillDaemon();
  ExpectCode(ExitCode::kNotMounted, {{"status"}, {"trace"}});
  ExpectCode(ExitCode::kFailed, {{"check"}, {"doctor"}});
  ExpectCode(ExitCode::kDone, {{"unmount"}, {"mount"}, {"unmount"}});

  remove_all(State());
  remove(Xact() / "0000");
  remove_all(cluster().WalFolder());  // It would rebuild the segment.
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
