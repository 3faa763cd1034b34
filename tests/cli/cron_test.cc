// check for several clusters, for Prometheus, and on a terminal.

#include <fmt/format.h>
#include <sys/mount.h>

#include "cli/terminal_text.h"
#include "rig/overlay.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

class CheckForCron : public ClusterFixture {
 protected:
  void SetUp() override {
    ClusterFixture::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    rig::RunOrThrow({{"cp", "-a", data(), damaged_}});
    remove(damaged_ / FirstFile(Slru::kXact));
  }

  static Outcome Check(std::vector<std::string> options) {
    options.insert(options.begin(), {rig::ClogfsBinary(), "check"});
    return rig::Run({options});
  }

  // What it prints on a terminal of 60 columns.
  std::string OnATerminal(const std::string& variable) const {
    return rig::Run({{"script", "-qec", R"(stty cols 60; "$CLOGFS" check -D "$DATA")", "/dev/null"},
                     std::nullopt,
                     {"CLOGFS=" + rig::ClogfsBinary().native(), "DATA=" + damaged_.native(),
                      "TERM=xterm", "SHELL=/bin/sh", variable}})
        .out;
  }

  const Path damaged_ = scratch_ / "dam\"aged";
};

TEST_F(CheckForCron, EachClusterIsCheckedAsItsOwnOwnerAndOneThatFailsStopsNoOther) {
  rig::RunOrThrow({{"chown", "-R", "12345:12345", damaged_}});
  const Outcome outcome = Check({"-D", data(), "-D", scratch_ / "none", "-D", damaged_, "-D",
                                 data() / "", "--format", "json"});
  EXPECT_EQ(outcome.exit_code, 1);
  const nlohmann::json reports = nlohmann::json::parse(outcome.out);
  ASSERT_EQ(reports.size(), 3U);
  EXPECT_EQ(reports[0].at("ok"), true);
  EXPECT_TRUE(Mentions(reports[1].at("error"), "none"));
  EXPECT_EQ(reports[2].at("errors"), 1);
  EXPECT_EQ(Check({"-D", data(), "-D", scratch_ / "none"}).exit_code, 4);
  EXPECT_EQ(Check({"-D", data(), "-D", damaged_, "--deep", "--from", data()}).exit_code, 2);
}

TEST_F(CheckForCron, AllFindsThePackagesClustersAndThoseThatRun) {
  rig::MountMemory("/var/lib", "");
  EXPECT_TRUE(Mentions(Check({"--all"}).err, "found no cluster"));
  create_directories(Path("/var/lib/pgsql"));
  create_directory_symlink(damaged_, "/var/lib/pgsql/data");
  cluster().Start();
  const Outcome outcome = Check({"--all"});
  umount2("/var/lib", MNT_DETACH);
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_TRUE(Mentions(outcome.out,
                       fmt::format("Found 0 errors and 0 warnings in \"{}\"", data().native())));
  EXPECT_TRUE(Mentions(outcome.out, "Found 1 error"));
}

TEST_F(CheckForCron, PrometheusGetsTheErrorsAndTheShareVerifiedOfEach) {
  if (rig::Run({{"sh", "-c", "command -v promtool"}}).exit_code != 0)
    return CannotRun("promtool is not installed");
  ASSERT_TRUE(BecomesProtected(VisibleMount(data())));
  const std::string text =
      Check({"-D", data(), "-D", damaged_, "-D", "/none", "--format", "prometheus"}).out;
  WriteFile(scratch_ / "metrics", text);
  rig::RunOrThrow({{"sh", "-c", R"(promtool check metrics <"$0")", scratch_ / "metrics"}});
  const auto sample = [](const char* name, const Path& cluster, const char* value) {
    return fmt::format("\nclogfs_check_{}{{data_directory={:?}}} {}\n", name, cluster.native(),
                       value);
  };
  for (const std::string& one :
       {sample("errors", data(), "0"), sample("errors", damaged_, "1"),
        sample("verified_ratio", data(), "1.0"), sample("verified_ratio", damaged_, "0.0"),
        sample("failed", "/none", "1"), sample("failed", data(), "0"),
        sample("warnings", data(), "0"), sample("complete", data(), "1")})
    EXPECT_TRUE(Mentions(text, one));
}

TEST_F(CheckForCron, ATerminalGetsColourAndEndsWithTheNextStep) {
  const std::string shown = OnATerminal("NO_COLOR=");
  EXPECT_TRUE(Mentions(shown, "\x1b[31merror\x1b[0m: "));
  const std::string plain = OnATerminal("NO_COLOR=1");
  EXPECT_FALSE(Mentions(plain, "\x1b[3"));
  EXPECT_TRUE(Mentions(
      plain, "Summary: 1 error and 0 warnings in 1 cluster.\r\nNext: Keep the server stopped"));
  EXPECT_FALSE(Mentions(Check({"-D", damaged_}).out, "Summary"));
}

TEST(TerminalText, IsWrappedBetweenWordsButNeverInACommand) {
  const std::string command = R"("clogfs repair -D /a --restore-command 'get "%f" "%p"'")";
  EXPECT_EQ(Styled("  hint: Keep the server stopped, and then run " + command + " once.\n    " +
                       command + " x\n",
                   {40, false}),
            "  hint: Keep the server stopped, and\n        then run\n        " + command +
                "\n        once.\n    " + command + " x\n");
}

}  // namespace
}  // namespace clogfs::test
