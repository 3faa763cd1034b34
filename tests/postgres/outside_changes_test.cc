// Real servers, and files that change where the mounts do not see it.

#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using OutsideChanges = VersionFixture;

TEST_P(OutsideChanges, EachCopyThroughTheMountsIsTrueAfterABypassingServerHasStopped) {
  const rig::Process older({{"unshare", "--mount", "sh", "-c", "echo up; exec sleep 600"}},
                           scratch_ / "older.log");
  ASSERT_TRUE(Eventually([&] { return !ReadFile(scratch_ / "older.log").empty(); }));
  const std::string pid = std::to_string(older.pid());
  const VisibleMount mount(data());
  ASSERT_TRUE(BecomesProtected(mount));

  for (int stop = 1; stop <= 3; ++stop) {
    cluster().Launch({"nsenter", "--mount", "--target", pid, "--setuid",
                      std::to_string(rig::ClusterUser().uid), "--setgid",
                      std::to_string(rig::ClusterUser().gid)});
    ASSERT_TRUE(cluster().AwaitConnections()) << cluster().LogTail();
    ASSERT_EQ(mount.Status().at("server_bypassing"), true);
    rig::Connection session = cluster().Connect();
    BurnXids(session, 2000);
    cluster().Stop();
    for (const Slru slru : SlrusOf(version())) {
      const Path native = Path("/proc") / pid / "root" / Folder(slru).relative_path();
      EXPECT_EQ(Differences(ListTree(native), ListTree(Folder(slru))), "") << "stop " << stop;
    }
  }
}

TEST_P(OutsideChanges, ARunningServerSeesTheRightFileOnceItIsCopiedOverAShortOne) {
  cluster().Configure({{"track_commit_timestamp", "off"}});
  cluster().Start();
  for (const std::string table : {"natively", "under_clogfs"}) {
    cluster().Connect().Query("create table " + table + " as select generate_series(1, 100)");
  }
  cluster().Stop();
  // The server moves on to the next segment, so it can start without this one.
  const Path segment = Xact() / "0000";
  resize_file(segment, kSegmentBytes);
  const Bytes right = ReadFile(segment);
  rig::RunOrThrow(cluster().Tool("pg_resetwal", {"-x", std::to_string(4 * kSegmentBytes), data()}));

  const auto expect_seen = [&](const std::string& table, const std::vector<std::string>& wrapper) {
    SCOPED_TRACE(table);
    resize_file(segment, 0);
    cluster().Launch(wrapper);
    ASSERT_TRUE(cluster().AwaitConnections()) << cluster().LogTail();
    const auto rows = [&] { return cluster().Connect().Number("select count(*) from " + table); };
    EXPECT_THROW(rows(), std::runtime_error);
    WriteFile(segment, right);
    EXPECT_EQ(rows(), 100);
    cluster().Stop();
  };
  expect_seen("natively", {});
  expect_seen("under_clogfs", {rig::ClogfsBinary(), "run", "--allow-damage", "-D", data(), "--"});
}

CLOGFS_ON_EACH_VERSION(OutsideChanges);

}  // namespace
}  // namespace clogfs::test
