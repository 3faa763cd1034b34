// Real servers, and files that change where the mounts do not see it.

#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using OutsideChanges = VersionFixture;

TEST_P(OutsideChanges, EachCopyThroughTheMountsIsTrueAfterABypassingServerHasStopped) {
  const lab::Process older({{"unshare", "--mount", "sh", "-c", "echo up; exec sleep 600"}},
                           scratch_ / "older.log");
  ASSERT_TRUE(Eventually([&] { return !ReadFile(scratch_ / "older.log").empty(); }));
  const std::string pid = std::to_string(older.pid());
  const Mount mount(data());
  ASSERT_TRUE(BecomesProtected(mount));

  for (int stop = 1; stop <= 3; ++stop) {
    cluster().Launch({"nsenter", "--mount", "--target", pid, "--setuid",
                      std::to_string(lab::ClusterUser().uid), "--setgid",
                      std::to_string(lab::ClusterUser().gid)});
    ASSERT_TRUE(cluster().AwaitConnections()) << cluster().LogTail();
    ASSERT_EQ(mount.Status().at("server_bypassing"), true);
    lab::Connection session = cluster().Connect();
    BurnXids(session, 2000);
    cluster().Stop();
    for (const Slru slru : SlrusOf(version())) {
      const Path native = Path("/proc") / pid / "root" / Folder(slru).relative_path();
      const auto differences = [&] {
        return Differences(ListTree(native), ListTree(Folder(slru)));
      };
      EXPECT_TRUE(Eventually([&] { return differences().empty(); }, std::chrono::seconds(10)))
          << "stop " << stop << ": " << differences();
    }
  }
}

TEST_P(OutsideChanges, ARunningServerSeesTheRightFileOnceItIsCopiedOverAShortOne) {
  cluster().Start();
  lab::Connection session = cluster().Connect();
  BurnXids(session, 30000);  // Into the second segment of pg_commit_ts.
  const std::string question = "select pg_xact_commit_timestamp('20000')";
  const std::string answer = session.Value(question);
  cluster().Stop();
  const Path segment = Folder(Slru::kCommitTs) / "0000";
  const Bytes right = ReadFile(segment);

  using Wrapper = std::vector<std::string>;
  for (const Wrapper& wrapper : {Wrapper{}, {lab::ClogfsBinary(), "run", "-D", data(), "--"}}) {
    SCOPED_TRACE(wrapper.empty() ? "natively" : "under clogfs");
    resize_file(segment, kPageBytes);
    cluster().Launch(wrapper);
    ASSERT_TRUE(cluster().AwaitConnections()) << cluster().LogTail();
    EXPECT_THROW(cluster().Connect().Value(question), std::runtime_error);
    WriteFile(segment, right);
    EXPECT_EQ(cluster().Connect().Value(question), answer);
    cluster().Stop();
  }
}

CLOGFS_ON_EACH_VERSION(OutsideChanges);

}  // namespace
}  // namespace clogfs::test
