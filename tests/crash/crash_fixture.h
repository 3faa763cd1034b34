// Runs clogfs-crash as a user would.

#pragma once

#include <fmt/format.h>

#include <set>
#include <sstream>

#include "tests/cluster_fixture.h"

namespace clogfs::test {

using Words = std::vector<std::string>;

inline Words operator+(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

class CrashFixture : public testing::Test {
 protected:
  CrashFixture() {
    create_directory(temporary_);
    permissions(temporary_, std::filesystem::perms::all);
    // The checkout may be closed to the user who runs them.
    copy(Path(CLOGFS_SOURCE_DIR) / "tests/crash/scripts", scratch_ / "scripts");
  }

  void TearDown() override { EXPECT_EQ(NamesIn(temporary_), Words()); }

  rig::Launch LaunchOf(const Words& arguments) const {
    return {Words{rig::CrashBinary()} + arguments,
            std::nullopt,
            {"TMPDIR=" + temporary_.native(), "SCRATCH=" + scratch_.path().native()},
            scratch_.path()};
  }
  Outcome Tester(const Words& arguments) const { return rig::Run(LaunchOf(arguments)); }

  // The report of a run that has come to a result.
  nlohmann::json Report(const Words& options) const {
    const Outcome outcome = Tester(Words{"run", "--format", "json"} + options);
    if (outcome.exit_code > 1) throw std::runtime_error(outcome.err);
    nlohmann::json report = nlohmann::json::parse(outcome.out);
    EXPECT_EQ(outcome.exit_code, report.at("faults").empty() ? 0 : 1);
    return report;
  }

  void ExpectNoFault(const Words& options) const {
    const nlohmann::json report = Report(options);
    EXPECT_TRUE(report.at("faults").empty()) << report.dump(2);
    EXPECT_GT(report.at("states"), 1);
  }

  void ExpectRefusal(const Words& arguments, const std::string& cause) const {
    const Outcome outcome = Tester(arguments);
    EXPECT_EQ(outcome.exit_code, 2) << outcome.out;
    EXPECT_TRUE(Mentions(outcome.err, cause));
  }

  std::string Script(const std::string& name) const { return scratch_ / "scripts" / name; }
  std::string SqlFile(const std::string& text) const {
    WriteFile(scratch_ / "script.sql", text);
    permissions(scratch_ / "script.sql", std::filesystem::perms(0644));
    return scratch_ / "script.sql";
  }

  const ScratchFolder scratch_{SandboxFolder()};
  const Path temporary_ = scratch_ / "a, b:c";
};

}  // namespace clogfs::test
