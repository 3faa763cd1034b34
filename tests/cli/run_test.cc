// `clogfs run`, and mounting without root.

#include <fmt/core.h>
#include <sys/mount.h>

#include <csignal>

#include "clogengine/host/process_watch.h"
#include "tests/cli/invocation.h"
#include "tests/postgres/workload.h"
#include "tests/tools/scratch_system.h"

namespace clogfs::test {
namespace {

class Running : public VersionFixture {
 protected:
  // The command's first word names one of PostgreSQL's programs, unless it has a slash.
  rig::Launch Under(const Words& command) {
    rig::Launch launch = cluster().Tool(command.front(), {command.begin() + 1, command.end()});
    launch.command.insert(launch.command.begin(), {program_, "run", "-D", data(), "--"});
    if (user_) launch.command.insert(launch.command.begin() + 2, "--visible");
    launch.user = user_;
    return launch;
  }
  Words PgCtlStart(const std::string& wait) {
    return {"pg_ctl", "start", wait, "-l", Home() / "pg_ctl.log", "-o", "-k " + Home().native()};
  }
  void PgCtlStop() { rig::RunOrThrow(cluster().Tool("pg_ctl", {"stop", "-w", "-D", data()})); }
  Path Home() { return data().parent_path(); }

  bool Answers() {
    return Eventually([&] { return rig::Run(cluster().Tool("pg_isready", {})).exit_code == 0; });
  }
  nlohmann::json Status() {
    return nlohmann::json::parse(Clogfs({"status", "--format", "json"}).out);
  }
  bool DaemonEnds() {
    return Eventually([&] {
      return rig::Run({{"flock", "-n", data() / "global", "true"}}).exit_code == 0;
    });
  }

  void TearDown() override {
    if (!IsSkipped()) {
      rig::Run(cluster().Tool("pg_ctl", {"stop", "-m", "immediate", "-D", data()}));
      Clogfs({"unmount"});
    }
    VersionFixture::TearDown();
  }

  Path program_ = rig::ClogfsBinary();
  std::optional<rig::User> user_;
};
CLOGFS_ON_EACH_VERSION(Running);

TEST_P(Running, PostgresKeepsThePidAndTheSignalsAndOthersSeeOrdinaryFiles) {
  rig::Process server(Under({"postgres", "-k", Home()}), scratch_ / "log");
  ASSERT_TRUE(Answers()) << ReadFile(scratch_ / "log");
  const nlohmann::json status = Status();
  EXPECT_EQ(status.at("server_pid"), server.pid());
  EXPECT_GT(status.at("control_writes"), 0);
  EXPECT_TRUE(MountPoints().empty());
  const std::vector<pid_t> children = rig::ChildrenOf(server.pid());
  EXPECT_EQ(std::count(children.begin(), children.end(), status.at("keeper_pid")), 0);

  const Workload workload(cluster(), "a");
  server.Signal(SIGINT);
  EXPECT_EQ(server.Wait(), 0);
  ASSERT_TRUE(DaemonEnds());
  EXPECT_TRUE(exists(Parts() / "valid"));
  EXPECT_TRUE(workload.HoldsOnceStarted(cluster()));
}

TEST_P(Running, PgCtlCanStartStraightAfterEachStop) {
  for (const char* wait : {"-w", "-W", "-w", "-W"}) {
    const Outcome start = rig::Run(Under(PgCtlStart(wait)));
    ASSERT_EQ(start.exit_code, 0) << start.err;
    ASSERT_TRUE(Answers());
    rig::Connection session = cluster().Connect();
    session.Query("select txid_current()");
    session.Query("checkpoint");
    // Each write of pg_control has one fsync, and the rest are the SLRUs'. page_writes can be 0:
    // the kernel splits the write of a buffer that the checkpointer has not yet touched.
    const nlohmann::json status = Status();
    EXPECT_GT(status.at("fsyncs_received"), status.at("control_writes")) << wait;
    EXPECT_TRUE(Mentions(rig::Run(Under(PgCtlStart("-w"))).err, "already mounted"));
    PgCtlStop();
  }
  EXPECT_TRUE(DaemonEnds());
  EXPECT_TRUE(NamesIn(Parts() / "pgsql_tmp.trash").empty()) << "lineage was lost";
}

// What does not depend on the version runs on one.
class RunOnce : public Running {};
INSTANTIATE_TEST_SUITE_P(, RunOnce, testing::Values(TestBindirs().front()), VersionFixture::NameOf);

TEST_P(RunOnce, TheCommandGetsItsWordsAndTheOwnerAndGivesTheExitStatus) {
  const Outcome outcome =
      rig::Run(Under({"/bin/sh", "-c", R"(printf '%s|' $(id -u) "$PGDATA" "$@"; exit 7)", "sh",
                      "[a,b]", "", "--help", "--", "-D"}));
  EXPECT_EQ(outcome.exit_code, 7);
  EXPECT_EQ(outcome.out,
            fmt::format("{}|{}|[a,b]||--help|--|-D|", rig::ClusterUser().uid, data().native()));
  EXPECT_TRUE(DaemonEnds());
}

TEST_P(RunOnce, ItFillsAnEmptyPgdataAndWarnsOfOneThatNamesAnotherCluster) {
  const auto said = [&](const Path& pgdata) {
    rig::Launch launch = Under({"/bin/sh", "-c", "echo \"$PGDATA\" >&2"});
    launch.environment.push_back("PGDATA=" + pgdata.native());
    return rig::Run(launch).err;
  };
  EXPECT_TRUE(Mentions(said(""), data()));
  EXPECT_FALSE(Mentions(said(data() / "."), "warning"));
  EXPECT_FALSE(Mentions(said(scratch_.path()), "warning"));
  WriteFile(scratch_ / "PG_VERSION", "15\n");
  EXPECT_TRUE(Mentions(said(scratch_.path()), "PGDATA that names another cluster"));
  EXPECT_TRUE(DaemonEnds());
}

TEST_P(RunOnce, TheCommandInheritsNoBlockedOrIgnoredSignal) {
  const Words show = {"/bin/grep", "-E", "^(Sig(Blk|Ign)|Umask)", "/proc/self/status"};
  EXPECT_EQ(rig::Run(Under(show)).out, rig::RunOrThrow({show}));
}

TEST_P(RunOnce, ACommandThatIsMissingOrCannotRunLeavesNoDaemon) {
  for (const Words& usage : {Words{"run"}, Words{"run", "postgres"}}) {
    const Outcome outcome = Clogfs(usage);
    EXPECT_EQ(outcome.exit_code, 2);
    EXPECT_TRUE(Mentions(outcome.err, "after \"--\""));
  }
  const Outcome outcome = rig::Run(Under({"/no/such/program"}));
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_TRUE(Mentions(outcome.err, "cannot run \"/no/such/program\""));
  EXPECT_TRUE(DaemonEnds());
}

TEST_P(RunOnce, UnmountReachesItsMountsAndTheServerCarriesOn) {
  rig::RunOrThrow(Under(PgCtlStart("-w")));
  const Workload workload(cluster(), "a");
  EXPECT_EQ(Clogfs({"unmount"}).exit_code, 0);
  cluster().Connect().Query("checkpoint");
  workload.Verify(cluster());
}

TEST_P(RunOnce, AWorkerWithoutItsKeeperStillEndsWithTheServer) {
  rig::RunOrThrow(Under(PgCtlStart("-w")));
  rig::KillTogether({Status().at("keeper_pid"), Status().at("spare_pid")});
  PgCtlStop();
  const Outcome again = rig::Run(Under(PgCtlStart("-w")));
  EXPECT_EQ(again.exit_code, 0) << again.err;
}

TEST_P(RunOnce, LaterMountsOfTheHostArriveAndGoWhetherOrNotItSharesThem) {
  for (const int kind : {MS_SHARED, MS_PRIVATE}) {
    const Path host = scratch_ / std::to_string(kind);
    const Path disk = host / "disk";
    create_directory(host);
    Checked(mount("host", host.c_str(), "tmpfs", 0, "mode=0755"), "mount");
    Checked(mount(nullptr, host.c_str(), nullptr, kind, nullptr), "share");
    rig::RunOrThrow(Under(PgCtlStart("-w")));
    const Path as_served = fmt::format(
        "/proc/{}/root{}/space", std::stoi(ReadFile(data() / "postmaster.pid")), disk.native());
    create_directory(disk);
    Checked(mount("disk", disk.c_str(), "tmpfs", 0, nullptr), "mount");
    rig::MakeClusterFolder(disk / "space");
    ASSERT_TRUE(Eventually([&] { return exists(as_served); }, std::chrono::seconds(5))) << kind;
    cluster().Connect().Query(
        fmt::format("create tablespace later location '{}/space'", disk.native()));
    EXPECT_FALSE(is_empty(disk / "space"));
    cluster().Connect().Query("drop tablespace later");
    Checked(umount(disk.c_str()), "unmount");
    EXPECT_TRUE(Eventually([&] { return !exists(as_served); }, std::chrono::seconds(5))) << kind;
    PgCtlStop();
    umount2(host.c_str(), MNT_DETACH);
  }
}

// The owner gets a FUSE device and a clogfs that it can reach, in this suite's namespace only.
class WithoutRoot : public Running {
 protected:
  void SetUp() override {
    Running::SetUp();
    if (IsSkipped() || HasFailure()) return;
    system_.emplace();
    program_ = scratch_ / "clogfs";
    copy_file(rig::ClogfsBinary(), program_);
    user_ = rig::ClusterUser();
  }

  Outcome AsOwner(const std::string& command) {
    rig::Launch launch{{program_, command, "-D", data()}, user_};
    if (command == "mount") launch.command.emplace_back("--visible");
    return rig::Run(launch);
  }

  std::optional<ScratchSystem> system_;
};
INSTANTIATE_TEST_SUITE_P(, WithoutRoot, testing::Values(TestBindirs().front()),
                         VersionFixture::NameOf);

TEST_P(WithoutRoot, TheOwnerMountsReplacesAWorkerAndUnmounts) {
  const Outcome mounted = AsOwner("mount");
  ASSERT_EQ(mounted.exit_code, 0) << mounted.err;
  EXPECT_EQ(MountPoints().size(), 5U);
  cluster().Start();
  const Workload workload(cluster(), "a");
  rig::KillAndAwait({Status().at("worker_pid")});
  cluster().Connect().Query("checkpoint");
  EXPECT_EQ(AsOwner("status").exit_code, 0);
  // The kernel keeps root out of these mounts, even with the owner's effective IDs.
  for (const auto& command : std::vector<std::vector<std::string>>{{"check"}, {"explain", "3"}}) {
    const Outcome roots = Clogfs(command);
    EXPECT_EQ(roots.exit_code, 0) << roots.out << roots.err;
  }
  EXPECT_EQ(Status().at("protected"), true);
  EXPECT_EQ(AsOwner("unmount").exit_code, 0);
  EXPECT_TRUE(MountPoints().empty());
  workload.Verify(cluster());
}

TEST_P(WithoutRoot, TheOwnerRunsAServerAndClearsDeadMounts) {
  rig::RunOrThrow(Under(PgCtlStart("-w")));
  EXPECT_EQ(MountPoints().size(), 5U);
  PgCtlStop();
  ASSERT_TRUE(DaemonEnds());
  EXPECT_TRUE(MountPoints().empty());

  ASSERT_EQ(AsOwner("mount").exit_code, 0);
  rig::KillTogether(lab::DaemonProcesses(Status()));
  EXPECT_TRUE(Mentions(AsOwner("status").out, "has died"));
  const Outcome again = rig::Run(Under(PgCtlStart("-w")));
  EXPECT_EQ(again.exit_code, 0) << again.err;
  EXPECT_EQ(MountPoints().size(), 5U);
}

}  // namespace
}  // namespace clogfs::test
