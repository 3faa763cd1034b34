// Reading on all cores gives what reading on one does.

#include <regex>

#include "tests/clogengine/audit/coverage_fixture.h"

namespace clogfs::test {
namespace {

class ManyJobs : public Covering {
 protected:
  json ExpectTheSame(const Names& command, int exit_code) {
    const auto with = [&](const char* jobs) {
      Names words = command;
      words.insert(words.end(), {"--jobs", jobs});
      // Only the hints may differ, since they repeat the option.
      const std::string report = Report(words, exit_code).dump();
      return json::parse(std::regex_replace(report, std::regex(" --jobs \\d+"), ""));
    };
    json serial = with("1");
    EXPECT_EQ(with("5"), serial);
    return serial;
  }
};

TEST_P(ManyJobs, FindTheSameTornPagesGapsAndOutcomes) {
  cluster().KeepWal();
  const Path table = data() / StartWithAnEmptyTable("with (fillfactor = 10)");
  Names segments;
  for (int i = 0; i < 8; ++i) {
    Sql("insert into t select generate_series(1, 7000)");
    segments.push_back(SwitchWal());
  }
  cluster().Stop();
  remove(XactSegment());
  EXPECT_EQ(At(ExpectTheSame({"repair"}, 0), "/entries/unknown"), 0);
  for (const uint64_t block : {3, 1024, 2300}) WriteAt(table, block * kPageBytes + 12, "torn");
  WriteAt(cluster().WalFolder() / segments[3], 5 * kPageBytes, Bytes(kPageBytes, '\0'));
  const json report = ExpectTheSame({"check", "--deep"}, 1);
  EXPECT_TRUE(Finds(report, "error unreadable", "block 3 of"));
  EXPECT_TRUE(Finds(report, "error unreadable", "like 2 more"));
  EXPECT_TRUE(Finds(report, "warning unread", segments[3]));
}

TEST_P(ManyJobs, ARestoreCommandFetchesAheadAndLeavesNothing) {
  const Path archive = Archive("archive");
  StartWithAnEmptyTable();
  const std::string xid = Commit100Rows();
  for (int i = 0; i < 6; ++i) SwitchWal();
  StopAndDropOldWal();
  const Path calls = archive / "calls";
  const Names command = {"explain", xid, "--restore-command",
                         fmt::format("echo begin >>{0}; sleep 0.1; echo end >>{0}; cp {1}/%f %p",
                                     calls.native(), archive.native())};
  EXPECT_EQ(At(ExpectTheSame(command, 0), "/status"), "committed");
  EXPECT_TRUE(ReadFile(calls).starts_with("begin\nend\nbegin\nend\nbegin\nend\nbegin\nend\n"));
  EXPECT_TRUE(Mentions(ReadFile(calls), "begin\nbegin\n"));
  for (const pid_t process : rig::AllProcesses()) EXPECT_NE(rig::NameOfProcess(process), "sleep");
}

TEST_P(ManyJobs, ARestoreCommandThatWorksOnlyAloneProvesAsMuch) {
  const Path archive = Archive("archive");
  StartWithAnEmptyTable();
  Commit100Rows();
  for (int i = 0; i < 6; ++i) SwitchWal();
  StopAndDropOldWal();
  remove(XactSegment());
  for (const char* command : {"cp {0}/%f {0}/one && sleep 0.05 && mv {0}/one %p",
                              "cp {0}/%f {0}/one && sleep 0.05 && cp {0}/one %p",
                              "flock -n {0}/lock sh -c 'sleep 0.05; cp {0}/%f %p'"}) {
    const Names words = {"repair", "--restore-command",
                         fmt::format(fmt::runtime(command), archive.native())};
    EXPECT_EQ(At(ExpectTheSame(words, 0), "/entries/unknown"), 0) << command;
  }
  EXPECT_TRUE(
      Mentions(Report({"repair", "--from", archive, "--jobs", "7"}, 0).at("next_command").dump(),
               "--jobs 7"));
}

CLOGFS_ON_ONE_VERSION(ManyJobs);

}  // namespace
}  // namespace clogfs::test
