// No unmount leaves a dead mount, in any namespace.
#include <fmt/format.h>

#include "tests/cluster_fixture.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {
namespace {

bool HasMounts(pid_t process) {
  return Mentions(ReadFile(fmt::format("/proc/{}/mounts", process)), "fuse.clogfs");
}

class Everywhere : public ClusterFixture {
 protected:
  // A process with a private copy of the mounts, as a container or a sandboxed service has.
  const rig::Process& StartBystander() {
    bystander_.emplace(rig::Launch{{"unshare", "--mount", "sh", "-c", "echo up && exec sleep 600"}},
                       scratch_ / "bystander");
    EXPECT_TRUE(Eventually([&] { return !ReadFile(scratch_ / "bystander").empty(); }));
    remove(scratch_ / "bystander");
    EXPECT_TRUE(HasMounts(bystander_->pid()));
    return *bystander_;
  }

  std::optional<rig::Process> bystander_;
};

TEST_F(Everywhere, ABystandersCopiesGoWhetherTheDaemonLivesOrNot) {
  for (const bool dies : {false, true}) {
    VisibleMount mount(data());
    const pid_t bystander = StartBystander().pid();
    if (dies) mount.KillDaemon();
    mount.Unmount();
    EXPECT_FALSE(HasMounts(bystander));
    EXPECT_TRUE(MountPoints().empty());
  }
}

// As pg_dropcluster does it.
TEST_F(Everywhere, TheRemainsOfADeletedClusterCanBeUnmounted) {
  for (const bool dies : {false, true}) {
    if (dies) cluster().Initialize();
    VisibleMount mount(data());
    if (dies) mount.KillDaemon();
    ASSERT_NE(rig::Run({{"rm", "-r", data()}}).exit_code, 0);
    mount.Unmount();
    EXPECT_TRUE(MountPoints().empty());
    EXPECT_EQ(Clogfs({"unmount"}).exit_code, 4);
    EXPECT_EQ(rig::Run({{"rm", "-r", data()}}).exit_code, 0);
  }
}

TEST_F(Everywhere, OneCommandFromTheHostCuresAServerWhoseDaemonHasDied) {
  cluster().Launch({rig::ClogfsBinary(), "run", "--mode", "checkpoint", "-D", data(), "--"});
  ASSERT_TRUE(cluster().AwaitConnections());
  const Workload before(cluster(), "a");
  rig::KillTogether(
      lab::DaemonProcesses(nlohmann::json::parse(Clogfs({"status", "--format", "json"}).out)));
  ASSERT_TRUE(HasMounts(cluster().Pid()));

  const Outcome as_owner = ClogfsAsOwner("unmount");
  EXPECT_EQ(as_owner.exit_code, 1);
  EXPECT_TRUE(Mentions(as_owner.err, "Run this as root"));

  const Outcome unmount = Clogfs({"unmount"});
  EXPECT_EQ(unmount.exit_code, 0) << unmount.err;
  EXPECT_TRUE(Mentions(unmount.out, "cleared a dead daemon's mounts"));
  EXPECT_FALSE(HasMounts(cluster().Pid()));
  const Workload after(cluster(), "b");
  cluster().Connect().Query("checkpoint");
  EXPECT_FALSE(Mentions(cluster().LogSinceLaunch(), "PANIC"));
  cluster().Kill();
  EXPECT_TRUE(before.HoldsOnceStarted(cluster()));
  after.Verify(cluster());
}

}  // namespace
}  // namespace clogfs::test
