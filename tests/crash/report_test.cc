// What a fault's report says, and replay.

#include <pugixml.hpp>

#include "tests/crash/crash_fixture.h"

namespace clogfs::test {
namespace {

class CrashReport : public CrashFixture {
 protected:
  // Only "needed" matters, and only its second line.
  const Words one_bug_ = {
      "--setup",
      "touch needed",
      "--workload",
      R"(for n in 1 2 3 4 5; do echo $n >noise$n; done; echo 1 >>needed; sync needed;
                       seq 2 2 >>needed; echo saved >>"$CRASH_MARKS"; echo >noise6)",
      "--check",
      R"(! grep -q saved "$CRASH_MARKS" || grep -qx 2 needed || { echo no two; exit 3; })",
      "--states",
      "150"};
};

TEST_F(CrashReport, NamesTheMomentTheLeastLossAndWhatTheCheckSaidOnce) {
  const nlohmann::json faults = Report(one_bug_).at("faults");
  ASSERT_EQ(faults.size(), 1U) << faults.dump(2);
  const nlohmann::json& fault = faults[0];
  EXPECT_GT(fault.at("states"), 1);
  EXPECT_EQ(fault.at("when"), "after the mark \"saved\"");
  EXPECT_EQ(fault.at("said"), "no two\nIt exited with 3.");
  ASSERT_EQ(fault.at("lost").size(), 1U) << fault.dump(2);
  EXPECT_EQ(fault.at("lost")[0].at("text"), "needed was written by seq and never synced");
  EXPECT_EQ(fault.at("kill_alone"), false);
}

TEST_F(CrashReport, TwoCausesAreTwoFaultsThoughTheCheckSaysTheSame) {
  const nlohmann::json faults =
      Report({"--workload",
              R"(for n in 1 2 3; do echo >a$n; echo >log; done; echo >>"$CRASH_MARKS")", "--check",
              R"(test ! -s "$CRASH_MARKS" || test -s a1 -a -s a2 -a -s a3 -a -s log)", "--states",
              "200"})
          .at("faults");
  ASSERT_EQ(faults.size(), 2U) << faults.dump(2);
}

TEST_F(CrashReport, AnAllowedFaultIsShownAndHidesNoOther) {
  const Words options = {"--workload", R"(echo >a; echo >b; echo >>"$CRASH_MARKS")",
                         "--check",    R"(test ! -s "$CRASH_MARKS" || test -s a -a -s b)",
                         "--allow",    "a was"};
  const nlohmann::json report = Report(options);
  EXPECT_EQ(report.at("allowed").size(), 1U);
  ASSERT_EQ(report.at("faults").size(), 1U);
  EXPECT_EQ(report.at("faults")[0].at("lost")[0].at("file"), "b");
  EXPECT_TRUE(Report(options + Words{"--allow", "b was"}).at("faults").empty());
}

TEST_F(CrashReport, ARunThatFailsLeavesADocumentAndTheEarlierTrace) {
  Report(one_bug_ + Words{"--keep", "trace"});
  const Listing before = ListTree(scratch_ / "trace");
  const Words broken = {"run", "--workload", "false", "--check",
                        ":",   "--keep",     "trace", "--format"};
  EXPECT_TRUE(Mentions(nlohmann::json::parse(Tester(broken + Words{"json"}).out).at("error"),
                       "exited with 1"));
  EXPECT_TRUE(
      Mentions(Tester(broken + Words{"junit"}).out, "<error message=\"the workload exited with 1"));
  EXPECT_EQ(Differences(before, ListTree(scratch_ / "trace")), "");
}

TEST_F(CrashReport, SaysSoIfAKillAloneShowsIt) {
  const nlohmann::json faults = Report({"--model", "kill", "--setup", "echo old >a", "--workload",
                                        "echo new >a", "--check", "test -s a"})
                                    .at("faults");
  ASSERT_EQ(faults.size(), 1U);
  EXPECT_EQ(faults[0].at("kill_alone"), true);
  EXPECT_EQ(faults[0].at("last_operation"), "sh resized a");
}

TEST_F(CrashReport, NarrowsATornFileToOneSector) {
  const std::string fill = "yes {} | head -c 65536 | dd of=a conv=notrunc bs=64k iflag=fullblock";
  const nlohmann::json faults = Report({"--setup", fmt::format(fmt::runtime(fill), "o"),
                                        "--workload", fmt::format(fmt::runtime(fill), "n"),
                                        "--check", "test $(uniq a | wc -l) = 1", "--states", "30"})
                                    .at("faults");
  ASSERT_EQ(faults.size(), 1U);
  const std::string text = faults[0].at("lost")[0].at("text");
  unsigned first = 0;
  unsigned last = 0;
  ASSERT_EQ(sscanf(text.substr(text.find("byte ")).c_str(), "byte %u to %u", &first, &last), 2)
      << text;
  EXPECT_TRUE(last - first == 511 || last - first == 4095) << text;
}

TEST_F(CrashReport, UsersTextStaysText) {
  const Words options = {
      "--workload", R"sh(f=$(printf 'a<&"\n\033\377'); echo >"$f"; echo "$f" >>"$CRASH_MARKS")sh",
      "--check", R"(test ! -s "$CRASH_MARKS" || test -s a* || ! printf ']]>\001\377')"};
  EXPECT_EQ(Report(options).at("faults")[0].at("lost")[0].at("file"), "a<&\"\n\x1b\uFFFD");
  EXPECT_TRUE(Mentions(Tester(Words{"run"} + options).out, "a<&\"\\x0a\\x1b"));
  const std::string xml = Tester(Words{"run", "--format", "JUnit"} + options).out;
  EXPECT_EQ(xml.find_first_of("\x01\x1b\xff"), std::string::npos);
  pugi::xml_document document;
  ASSERT_TRUE(document.load_string(xml.c_str())) << xml;
  EXPECT_EQ(document.select_nodes("/testsuites/testsuite[@failures=1]/testcase/failure").size(),
            1U);
  EXPECT_TRUE(Mentions(document.select_node("//failure").node().text().get(), "]]>"));
}

TEST_F(CrashReport, TheSameSeedTriesTheSameStates) {
  const auto states_with = [&](const char* seed) {
    Report({"--workload", "for n in 1 2 3; do echo $n >$n; done", "--check", ":", "--states", "30",
            "--jobs", "1", "--seed", seed, "--keep", "trace"});
    return ReadFile(scratch_ / "trace/states");
  };
  EXPECT_EQ(states_with("7"), states_with("7"));
  EXPECT_NE(states_with("7"), states_with("8"));
}

TEST_F(CrashReport, ReplayShowsTheShrunkStateFromACopyOfTheTrace) {
  const std::string state =
      Report(one_bug_ + Words{"--keep", "new folder/"}).at("faults")[0].at("state").dump();
  rig::RunOrThrow(
      {{"cp", "-r", "--no-preserve=all", scratch_ / "new folder", scratch_ / "artefact"}});
  const Words replay = {"replay", "artefact", "--state", state};
  for (int time = 0; time < 2; ++time) {
    const Outcome shown = Tester(
        replay + Words{"--", "sh", "-c", R"(cat needed noise5 "$CRASH_MARKS"; rm *; exit 7)"});
    EXPECT_EQ(shown.out, "1\n5\nsaved\n");
    EXPECT_EQ(shown.exit_code, 7);
  }
  const Outcome in_a_shell =
      rig::Run({{"sh", "-c", R"(echo 'cat needed' | SHELL=/bin/sh "$0" replay "$1" --state "$2")",
                 rig::CrashBinary(), scratch_ / "artefact", state}});
  EXPECT_EQ(in_a_shell.out, "1\n");
  EXPECT_TRUE(Mentions(in_a_shell.err, "Lost: needed"));
}

TEST_F(CrashReport, ADamagedTraceIsRefused) {
  Report(one_bug_ + Words{"--keep", "trace"});
  const Words replay = {"replay", "trace", "--state", "0", "--", "true"};
  ExpectRefusal({"replay", "trace", "--state", "999"}, "has no state 999");
  ExpectRefusal({"replay", "scripts", "--state", "1"}, "holds no trace");
  Bytes data = ReadFile(scratch_ / "trace/data");
  WriteFile(scratch_ / "trace/data", data.replace(data.find("needed"), 6, "../../"));
  ExpectRefusal(replay, "leads out of its folder");
  resize_file(scratch_ / "trace/operations", 64);
  ExpectRefusal(replay, "operations are missing");
}

}  // namespace
}  // namespace clogfs::test
