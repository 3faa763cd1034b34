// clogfs-lab outages: a short run, and that it can fail.

#include "lab/outages/outages.h"

#include <fmt/core.h>

#include <atomic>

#include "lab/outages/watchdog.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

TEST(ServerComplaints, AreErrorsDeathsAndFailedSyncs) {
  EXPECT_EQ(lab::ComplaintsIn("[7] LOG:  checkpoint complete\n"
                              "[8] ERROR:  could not access status of transaction 9\n"
                              "[7] LOG:  could not fsync file \"pg_xact/0000\" but retrying\n"
                              "[6] LOG:  server process (PID 8) was terminated by signal 6\n")
                .size(),
            3U);
}

TEST(Watchdog, BitesIfUnfedButNotOnceDestroyed) {
  std::atomic<int> bites = 0;
  {
    const lab::Watchdog patient(std::chrono::hours(1), [&] { ++bites; });
  }
  EXPECT_EQ(bites, 0);
  const lab::Watchdog hungry({}, [&] { ++bites; });
  EXPECT_TRUE(Eventually([&] { return hungry.HasBitten(); }));
  EXPECT_EQ(bites, 1);
}

class LabOutages : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  Outcome RunOutages(std::vector<std::string> options,
                     const Path& folder = rig::ClogfsBinary().parent_path()) {
    options.insert(options.begin(),
                   {folder / "clogfs-lab", "outages", "--bindir", cluster().postgres().bindir});
    return rig::Run({options, std::nullopt, {"TMPDIR=" + scratch_.path().native()}});
  }
};

TEST_F(LabOutages, KillsAndRoundsGoUnnoticed) {
  const Outcome outcome = RunOutages({"--kills", "8", "--rounds", "2", "--seed", "1"});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.out << outcome.err;
  for (const char* figure :
       {"workers killed with protection on", "workers killed with protection off",
        "keepers killed with protection on", "keepers killed with protection off",
        " 2  rounds of attach, upgrade and unmount", "protection off  median"}) {
    EXPECT_TRUE(Mentions(outcome.out, figure));
  }
  EXPECT_FALSE(Mentions(outcome.out, " 0  SLRU pages"));
}

TEST_F(LabOutages, FindAClogfsThatEndsTheClientsSessions) {
  // The lab runs the clogfs that is beside it.
  copy_file(rig::ClogfsBinary().replace_filename("clogfs-lab"), scratch_ / "clogfs-lab");
  WriteFile(scratch_ / "clogfs",
            fmt::format(R"sh(#!/bin/sh
[ $1 != upgrade ] || '{}' -h "$3/.." -U postgres -c 'select pg_terminate_backend(pid)
  from pg_stat_activity where datname is not null and pid <> pg_backend_pid()'
exec '{}' "$@"
)sh",
                        cluster().postgres().Tool("psql"), rig::ClogfsBinary().native()));
  permissions(scratch_ / "clogfs", std::filesystem::perms(0755));
  const Outcome outcome = RunOutages({"--rounds", "1", "--seed", "1"}, scratch_.path());
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_TRUE(Mentions(outcome.err, "with seed 1: a client met an error"));
}

TEST_F(LabOutages, RefuseToKeepDirtyDataInMemory) {
  const Path memory = scratch_ / "memory";
  create_directory(memory);
  const Outcome outcome =
      rig::Run({{"unshare", "-m", "sh", "-c", R"(mount -t tmpfs none "$TMPDIR" && exec "$@")", "sh",
                 rig::ClogfsBinary().replace_filename("clogfs-lab"), "outages", "--dirty-mib", "1",
                 "--bindir", cluster().postgres().bindir},
                std::nullopt,
                {"TMPDIR=" + memory.native()}});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_TRUE(Mentions(outcome.err, "needs a filesystem on a disk"));
}

}  // namespace
}  // namespace clogfs::test
