#include <fmt/core.h>

#include "tests/postgres/workload.h"
#include "tests/tools/tools_fixture.h"

namespace clogfs::test {
namespace {

class PgBackRest : public EachWayFixture {
 protected:
  Words Packages() const override { return {"pgbackrest"}; }

  void SetUp() override {
    EachWayFixture::SetUp();
    if (!system_) return;
    const Path home = data().parent_path();
    WriteFile("/etc/pgbackrest.conf", fmt::format(R"([global]
repo1-path={0}/repository
repo1-retention-full=9
lock-path={0}
log-level-file=off
compress-type=none
start-fast=y
[main]
pg1-path={0}/data
pg1-socket-path={0}
)",
                                                  home.native()));
    permissions(Path("/etc/pgbackrest.conf"), std::filesystem::perms(0644));
    cluster().Configure(
        {{"archive_mode", "on"}, {"archive_command", "pgbackrest --stanza=main archive-push %p"}});
  }

  static rig::Launch Command(Words arguments) {
    arguments.insert(arguments.begin(), {"pgbackrest", "--stanza=main"});
    return {arguments, rig::ClusterUser()};
  }
};

TEST_P(PgBackRest, ADeltaRestoreTakesTheClusterBackToItsBackup) {
  Start(cluster());
  ASSERT_TRUE(Succeeds(Command({"stanza-create"})));
  const Workload in_full_backup(cluster(), "a");
  ASSERT_TRUE(Succeeds(Command({"backup", "--type=full"})));
  const Workload in_increment(cluster(), "b");
  ASSERT_TRUE(Succeeds(Command({"backup", "--type=incr"})));
  EXPECT_TRUE(ServedByClogfs(data()));
  const std::string backed_up = rig::RunOrThrow(Command({"repo-ls", "--recurse"}));
  EXPECT_TRUE(Mentions(backed_up, "pg_xact/0000"));
  EXPECT_FALSE(Mentions(backed_up, "clogfs"));

  // The restored server hands these IDs out again, so clogfs must forget how they ended.
  rig::Connection session = cluster().Connect();
  BurnXids(session, 2000);
  StopServer(data());

  const rig::Launch restore =
      Command({"restore", "--delta", "--type=immediate", "--target-action=promote"});
  if (Standing()) {
    const Listing tables = ListTree(data() / "base");
    EXPECT_TRUE(FailsSaying(restore, "Device or resource busy"));
    EXPECT_EQ(Differences(tables, ListTree(data() / "base")), "");
    EXPECT_EQ(Clogfs({"unmount"}).exit_code, 0);
  }
  ASSERT_TRUE(Succeeds(restore));
  Start(cluster());
  ASSERT_TRUE(
      Eventually([&] { return cluster().Connect().Value("select pg_is_in_recovery()") == "f"; }));
  const Workload after_restore(cluster(), "c");
  for (const Workload* workload : {&in_full_backup, &in_increment, &after_restore}) {
    workload->Verify(cluster());
  }
  EXPECT_EQ(cluster().Connect().Value("select to_regclass('burnt')"), "");
}

TEST_P(PgBackRest, OneCommandRebuildsWhatAClusterLostBeforeItHadClogfs) {
  cluster().Configure(
      {{"archive_command", "pgbackrest --stanza=main --compress-type=gz archive-push %p"}});
  cluster().Start();
  ASSERT_TRUE(Succeeds(Command({"stanza-create"})));
  const Workload in_backup(cluster(), "a");
  ASSERT_TRUE(Succeeds(Command({"backup", "--type=full"})));
  // Expiry takes the WAL from before the backup.
  ASSERT_TRUE(Succeeds(Command({"expire", "--repo1-retention-full=1"})));
  const Workload in_archive(cluster(), "b");
  for (int round = 0; round < 2; ++round) {
    ASSERT_TRUE(Succeeds(Command({"check"})));  // It ends the segment, and waits for the archive.
    cluster().Connect().Query("checkpoint");
  }
  const Workload in_own_wal(cluster(), "c");
  cluster().Stop();
  for (const Slru slru : SlrusOf(version())) remove(Folder(slru) / "0000");

  const Words repair = {"repair",
                        "--apply",
                        "--restore-command",
                        "pgbackrest --stanza=main archive-get %f \"%p\"",
                        "--from",
                        data().parent_path() / "repository/backup/main/latest/pg_data"};
  EXPECT_EQ(Clogfs({repair.begin(), repair.begin() + 4}).exit_code, 1);
  const Outcome outcome = Clogfs(repair);
  ASSERT_EQ(outcome.exit_code, 0) << outcome.out << outcome.err;
  rig::GiveToClusterUser(cluster().LogFile());
  Start(cluster());
  for (const Workload* workload : {&in_backup, &in_archive, &in_own_wal})
    workload->Verify(cluster());
}

CLOGFS_EACH_WAY(PgBackRest);

}  // namespace
}  // namespace clogfs::test
