// Mounts move along with the folder that holds them, and the old path may then lead elsewhere.

#include "tests/cluster_fixture.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {
namespace {

class MovedFolder : public ClusterFixture {
 protected:
  static Path Aside(const Path& folder) { return folder.native() + ".old"; }

  static void ReplaceWithACopy(const Path& folder) {
    rename(folder, Aside(folder));
    rig::RunOrThrow({{"cp", "-a", Aside(folder), folder}});
  }

  static void PutBack(const Path& folder) {
    remove_all(folder);
    rename(Aside(folder), folder);
  }

  static bool AdoptsAgain(const Mount& mount, std::chrono::seconds within) {
    return Eventually([&] { return mount.Count("adoptions") > 1; }, within);
  }

  void ExpectThatAServerIsNotRolledBack(Mount& first) {
    cluster().Start();
    const Workload workload(cluster(), "past");
    EXPECT_EQ(first.Status().at("protected"), false);
    EXPECT_EQ(first.Count("fsyncs_deferred"), 0U);
    EXPECT_TRUE(DeclinesToAdopt());
    cluster().Stop();
    first.Unmount();
    EXPECT_FALSE(exists(Parts() / "valid"));

    const VisibleMount second(data());
    EXPECT_TRUE(workload.HoldsOnceStarted(cluster()));
    EXPECT_EQ(second.Count("pages_healed"), 0U);
  }

  Path Multixact() const { return data() / "pg_multixact"; }
};

TEST_F(MovedFolder, AServerWhosePathLeadsPastAMountIsNotRolledBack) {
  VisibleMount mount(data(), {"--mode", "checkpoint"});
  ASSERT_TRUE(BecomesProtected(mount));
  ReplaceWithACopy(Multixact());
  ExpectThatAServerIsNotRolledBack(mount);
}

TEST_F(MovedFolder, ANewWorkerDoesNotTakeItsReplacementForAMount) {
  VisibleMount mount(data(), {"--mode", "checkpoint"});
  ASSERT_TRUE(BecomesProtected(mount));
  ReplaceWithACopy(Multixact());
  mount.KillWorker();
  mount.AwaitNewWorker();
  ExpectThatAServerIsNotRolledBack(mount);
}

TEST_F(MovedFolder, IsAdoptedOnlyOnceItIsBack) {
  const VisibleMount mount(data());
  ReplaceWithACopy(Multixact());
  ASSERT_TRUE(remove(Parts() / "valid"));
  EXPECT_TRUE(Eventually(
      [&] { return bool{Mentions(ReadFile(Parts() / "daemon.log"), "no longer leads into")}; },
      std::chrono::seconds(20)));
  EXPECT_EQ(mount.Count("adoptions"), 1U);
  PutBack(Multixact());
  EXPECT_TRUE(AdoptsAgain(mount, std::chrono::seconds(60)));
}

TEST_F(MovedFolder, TheCatalogFollowsItsDataDirectoryAndLeavesItsSuccessorAlone) {
  const VisibleMount mount(data());
  ASSERT_TRUE(BecomesProtected(mount));
  rename(data(), Aside(data()));
  rig::MakeClusterFolder(data());
  rig::MakeClusterFolder(data() / "global");
  rig::MakeClusterFolder(State());
  const Path marker = Aside(data()) / Parts().lexically_relative(data()) / "valid";
  ASSERT_TRUE(remove(marker));
  EXPECT_TRUE(Eventually([&] { return exists(marker); }));
  EXPECT_FALSE(exists(Parts() / "pgsql_tmp.catalog"));
  EXPECT_TRUE(exists(marker.parent_path() / "pgsql_tmp.catalog"));
  PutBack(data());
}

TEST_F(MovedFolder, ThatTwoClustersLinkToIsMountedOnlyOnce) {
  rename(Xact(), scratch_ / "xact");
  create_directory_symlink(scratch_ / "xact", Xact());
  rig::RunOrThrow({{"cp", "-a", data(), scratch_ / "twin"}});
  const VisibleMount mount(data());
  const Outcome twin =
      rig::Run({{rig::ClogfsBinary(), "mount", "--visible", "-D", scratch_ / "twin"}});
  EXPECT_TRUE(Mentions(twin.err, "already serves"));
  EXPECT_EQ(MountPoints().size(), 5U);
}

}  // namespace
}  // namespace clogfs::test
