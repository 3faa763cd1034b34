// Handing a live daemon's mounts to another program.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mount.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <future>

#include "clogengine/host/process_watch.h"
#include "tests/cluster_fixture.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {
namespace {

class Upgrade : public ClusterFixture {
 protected:
  Path NewProgram() const {
    copy_file(rig::ClogfsBinary(), scratch_ / "clogfs");
    return scratch_ / "clogfs";
  }

  static Path ProgramOf(pid_t process) {
    return std::filesystem::read_symlink(fmt::format("/proc/{}/exe", process));
  }
};

TEST_F(Upgrade, EveryProcessBecomesTheNewProgramAndClientsSeeOnlyAPause) {
  const VisibleMount mount(data(), {"--mode", "checkpoint", "--reserve-mib", "7"});
  cluster().Start();
  const nlohmann::json before = mount.Status();
  const Path program = NewProgram();
  std::atomic<bool> done = false;
  auto load = std::async(std::launch::async, [&] {
    for (rig::Connection session = cluster().Connect(); !done; session.Query("checkpoint")) {
      BurnXids(session, 2000);
    }
  });
  for (int round = 0; round < 5; ++round) {
    const Outcome outcome = rig::Run({{program, "upgrade", "-D", data()}});
    EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  }
  done = true;
  EXPECT_NO_THROW(load.get());

  const nlohmann::json after = mount.Status();
  for (const pid_t process : lab::DaemonProcesses(after)) EXPECT_EQ(ProgramOf(process), program);
  EXPECT_FALSE(ProcessWatch(before.at("spare_pid")).Alive());
  EXPECT_EQ(after.at("upgrades"), 5);
  EXPECT_EQ(after.at("adoptions"), 0);
  for (const char* key : {"keeper_pid", "mode", "protected", "deferring", "worker_restarts"}) {
    EXPECT_EQ(after.at(key), before.at(key)) << key;
  }
  EXPECT_TRUE(Eventually([&] { return mount.Count("reserve_bytes") == 7 * kMiB; }));
}

TEST_F(Upgrade, TheDaemonOfARunStillEndsWithItsServerWhateverItsPathHolds) {
  const Path odd = data().parent_path() / "d\xE4ta \"1\"";
  cluster().Launch({rig::ClogfsBinary(), "run", "-D", data(), "--"});
  ASSERT_TRUE(cluster().AwaitConnections());
  ASSERT_EQ(Clogfs({"upgrade"}).exit_code, 0);
  cluster().Stop();
  EXPECT_TRUE(Eventually([&] {
    return rig::Run({{"flock", "-n", data() / "global", "true"}}).exit_code == 0;
  }));

  rename(data(), odd);
  const VisibleMount mount(odd);
  EXPECT_EQ(rig::Run({{rig::ClogfsBinary(), "upgrade", "-D", odd}}).exit_code, 0);
  EXPECT_TRUE(BecomesProtected(mount));
  EXPECT_TRUE(Mentions(ReadFile(odd / "global/pgsql_tmp.clogfs/pgsql_tmp/daemon.log"),
                       "took over from clogfs"));
}

class FailedUpgrade : public Upgrade {
 protected:
  bool NeedsServer() const override { return false; }

  void ExpectTheOldOneGoesOn(const Mount& mount, const Outcome& outcome, const std::string& why) {
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_TRUE(Mentions(outcome.err, why));
    WriteFile(Xact() / "0001", "served");
    const nlohmann::json status = mount.Status();
    for (const pid_t process : lab::DaemonProcesses(status)) {
      EXPECT_EQ(ProgramOf(process), rig::ClogfsBinary());
    }
    EXPECT_EQ(status.at("upgrades"), 0);
    EXPECT_EQ(status.at("protected"), true);
  }
};

// It finds a library only with a setting that the daemon does not have.
TEST_F(FailedUpgrade, OfAProgramThatCannotStart) {
  const VisibleMount mount(data());
  Bytes program = ReadFile(NewProgram());
  const size_t name = program.find("libisal.so");
  ASSERT_NE(name, Bytes::npos);
  const std::string library = program.c_str() + name;
  program.at(name) = 'L';
  WriteFile(scratch_ / "clogfs", program);
  const std::string loaded = rig::RunOrThrow({{"ldd", rig::ClogfsBinary()}});
  const size_t start = loaded.find('/', loaded.find(library));
  create_symlink(Path(loaded.substr(start, loaded.find(' ', start) - start)),
                 scratch_ / ("L" + library.substr(1)));

  const Outcome outcome = rig::Run({{scratch_ / "clogfs", "upgrade", "-D", data()},
                                    {},
                                    {"LD_LIBRARY_PATH=" + scratch_.path().native()}});
  ExpectTheOldOneGoesOn(mount, outcome, "the old one goes on");
}

TEST_F(FailedUpgrade, OfAProgramThatDiesAfterItHasPushedTheOldWorkerOut) {
  const VisibleMount mount(data(), {"--hang-seconds", "3600"});
  const nlohmann::json before = mount.Status();
  const Path program = NewProgram();
  // The new worker's engine cannot open this, and so never gets as far as serving.
  const Path lock = Parts() / "pgsql_tmp.catalog/CURRENT";
  rename(lock, scratch_ / "CURRENT");
  Checked(mkfifo(lock.c_str(), 0666), "make a FIFO");
  rig::GiveToClusterUser(lock);
  auto upgrade =
      std::async(std::launch::async, rig::Run, rig::Launch{{program, "upgrade", "-D", data()}});
  EXPECT_TRUE(ProcessWatch(before.at("worker_pid")).WaitForExit(std::chrono::seconds(60)));

  for (const pid_t child : rig::ChildrenOf(before.at("keeper_pid"))) {
    if (child == before.at("spare_pid") || child == before.at("worker_pid")) continue;
    kill(child, SIGSTOP);
    rename(scratch_ / "CURRENT", lock);
    kill(child, SIGKILL);
  }
  ExpectTheOldOneGoesOn(mount, upgrade.get(), "died of SIGKILL");
}

TEST_F(FailedUpgrade, OfRootsDaemonByTheOwner) {
  const VisibleMount mount(data());
  const Outcome outcome = rig::Run({{NewProgram(), "upgrade", "-D", data()}, rig::ClusterUser()});
  ExpectTheOldOneGoesOn(mount, outcome, "Run this as root");
}

TEST_F(FailedUpgrade, OfNoDaemon) { EXPECT_EQ(Clogfs({"upgrade"}).exit_code, 3); }

}  // namespace
}  // namespace clogfs::test
