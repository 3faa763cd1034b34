#include "tests/postgres/workload.h"
#include "tests/tools/tools_fixture.h"

namespace clogfs::test {
namespace {

class Package : public InstalledFixture {
 protected:
  Words Packages() const override { return {"dpkg-dev", "file", "lintian"}; }

  void Install() override {
    const Path folder = scratch_ / "package";
    rig::RunOrThrow(
        {{CLOGFS_CPACK, "--config", Path(CLOGFS_BUILD_DIR) / "CPackConfig.cmake", "-B", folder}});
    for (const std::string& name : NamesIn(folder)) {
      if (name.ends_with(".deb")) deb_ = folder / name;
    }
  }

  Path deb_;
};

TEST_F(Package, LintianFindsNoErrorOrWarning) {
  EXPECT_TRUE(Succeeds({{"lintian", "--allow-root", "--fail-on", "error,warning", deb_}}));
}

TEST_F(Package, InstallingUpgradingAndRemovingItDisturbNoCluster) {
  rig::Run({{"dpkg", "--purge", "clogfs"}});  // In case this machine has it.
  cluster().Start();
  const Workload before(cluster(), "a");
  cluster().Stop();
  const Listing files = ListTree(data());
  const Listing configuration = ListTree(system_->ChangesTo("/etc"));
  ASSERT_TRUE(Succeeds({{"dpkg", "--install", deb_}}));
  EXPECT_EQ(Differences(files, ListTree(data())), "");
  EXPECT_EQ(Differences(configuration, ListTree(system_->ChangesTo("/etc"))), "");
  EXPECT_EQ(rig::RunOrThrow({{"dpkg-query", "--control-list", "clogfs"}}), "md5sums\n");
  const std::string contents = rig::RunOrThrow({{"dpkg", "--listfiles", "clogfs"}});
  EXPECT_FALSE(Mentions(contents, ".service.d"));
  for (const char* name : {"/clogfs@.service", "/clogfs-watch@.service", "/debian-run.conf",
                           "/patroni/bin/postgres", "/clogfs-alerts.yml", "/completions/clogfs"}) {
    EXPECT_TRUE(Mentions(contents, name));
  }
  for (const char* page :
       {"clogfs", "clogfs-crash", "clogfs-lab", "clogfs-setup", "mount.clogfs"}) {
    EXPECT_TRUE(Succeeds({{"man", "--where", page}}));
  }

  ASSERT_TRUE(Succeeds({{"mount", "-t", "clogfs", "clogfs", Xact()}}));
  cluster().Start();
  ASSERT_TRUE(ServedByClogfs(data()));
  const pid_t worker = StatusOf(data()).at("worker_pid");
  ASSERT_TRUE(Succeeds({{"dpkg", "--install", deb_}}));
  EXPECT_EQ(StatusOf(data()).at("worker_pid"), worker);
  // A daemon whose program has been replaced can still replace its worker.
  rig::KillAndAwait({worker});
  const Workload after_upgrade(cluster(), "b");
  cluster().Connect().Query("checkpoint");
  EXPECT_TRUE(ServedByClogfs(data()));

  const pid_t keeper = StatusOf(data()).at("keeper_pid");
  ASSERT_TRUE(Succeeds({{"dpkg", "--purge", "clogfs"}}));
  EXPECT_FALSE(exists(Path("/usr/bin/clogfs")));
  const Workload after_removal(cluster(), "c");
  kill(keeper, SIGTERM);
  EXPECT_TRUE(Eventually([&] { return MountPoints().empty(); }));
  cluster().Stop();
  remove_all(State());
  cluster().Start();
  for (const Workload* workload : {&before, &after_upgrade, &after_removal}) {
    workload->Verify(cluster());
  }
}

}  // namespace
}  // namespace clogfs::test
