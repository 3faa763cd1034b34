// The container entrypoint, in what a container engine would make of the examples: namespaces of
// its own, just their capabilities, no io_uring, and the server as PID 1.

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/mount.h>

#include <regex>

#include "rig/call_filter.h"
#include "tests/postgres/workload.h"
#include "tests/tools/tools_fixture.h"

namespace clogfs::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kContainerFiles = "/usr/share/clogfs/container";
constexpr const char* kSocketFolder = "/run/postgresql";

// As setpriv wants them.
std::string CapabilitiesIn(const std::string& example) {
  const std::string text = ReadFile(Path(kContainerFiles) / example);
  std::smatch list;
  EXPECT_TRUE(std::regex_search(text, list, std::regex(R"(add: \[(.*)\])"))) << example;
  return "-all,+" + std::regex_replace(list.str(1), std::regex(", "), ",+");
}

Words Joined(std::initializer_list<Words> parts) {
  Words words;
  for (const Words& part : parts) words.insert(words.end(), part.begin(), part.end());
  return words;
}

class Container : public InstalledFixture {
 protected:
  void SetUp() override {
    InstalledFixture::SetUp();
    if (!system_) return;
    copy_file(Path(CLOGFS_SOURCE_DIR) / "tests/tools/image-entrypoint.sh",
              "/usr/local/bin/docker-entrypoint.sh");
    capabilities_ = CapabilitiesIn("compose.yaml");
    pgdata_ = data();
    server_.emplace(cluster().postgres(), kSocketFolder);
  }

  void TearDown() override {
    if (engine_ && engine_->Running()) Stop(SIGKILL);
    InstalledFixture::TearDown();
  }

  Words Confined() const {
    return Joined(
        {{"setpriv", "--inh-caps=-all", "--bounding-set=" + capabilities_},
         user_,
         {"env", "PATH=" + server().postgres().bindir.native() + ":/usr/bin:/usr/local/bin",
          "PGDATA=" + pgdata_.native(), std::string("PGHOST=") + kSocketFolder},
         environment_});
  }

  // As "docker run IMAGE ARGUMENTS".
  void Launch(const Words& arguments) {
    remove(log_);
    const rig::Launch launch{
        Joined({{"unshare", "--pid", "--fork", "--mount-proc", "--net", "--ipc"},
                Confined(),
                {Path(kContainerFiles) / "entrypoint"},
                arguments})};
    rig::WithForbidden(SYS_io_uring_setup, EPERM, [&] { engine_.emplace(launch, log_); });
  }

  void LaunchServer(const Words& more = {}) {
    Launch(Joined({{"-k", kSocketFolder, "-c", "track_commit_timestamp=on", "-c", "autovacuum=off",
                    "-c", "max_prepared_transactions=8", "-c", "dynamic_shared_memory_type=sysv"},
                   more}));
  }

  testing::AssertionResult Starts(const Words& more = {}) {
    LaunchServer(more);
    Eventually([&] { return !engine_->Running() || (InitIs("postgres") && Answers()); });
    return testing::AssertionResult(engine_->Running() && Answers()) << Log();
  }

  int Stop(int signal) {
    kill(rig::ChildrenOf(engine_->pid()).at(0), signal);
    return Eventually([&] { return !engine_->Running(); }, 10s) ? engine_->Wait() : -1;
  }

  // As "docker exec".
  rig::Launch Inside(const Words& command) const {
    const std::string init = std::to_string(rig::ChildrenOf(engine_->pid()).at(0));
    return {Joined({{"nsenter", "--target", init, "--pid", "--mount", "--net", "--ipc"},
                    Confined(),
                    command})};
  }

  nlohmann::json Status() const {
    const Outcome outcome = rig::Run(Inside({"clogfs", "status", "--format", "json"}));
    return outcome.out.empty() ? nlohmann::json{{"error", outcome.err}}
                               : nlohmann::json::parse(outcome.out);
  }

  testing::AssertionResult IsProtected() const {
    nlohmann::json status;
    const auto is_whole = [&] {
      status = Status();
      return status["protected"] == true && status["pages_unprotected"] == 0 &&
             status["server_pid"] == 1 && status["server_bypassing"] == false &&
             status["keeper_pid"].is_number() && status["spare_pid"].is_number();
    };
    return testing::AssertionResult(Eventually(is_whole, 20s)) << status << Log();
  }

  // Returns once the process has been reaped, and the daemon is whole again.
  testing::AssertionResult Replaces(const std::string& pid_key, const char* signal = "KILL") {
    const nlohmann::json victim = Status().at(pid_key);
    EXPECT_TRUE(Succeeds(Inside({"timeout", "20", "sh", "-c",
                                 "kill -s $0 $1; while [ -e /proc/$1 ]; do sleep 0.01; done",
                                 signal, victim.dump()})));
    return IsProtected() << pid_key;
  }

  bool InitIs(const std::string& name) const {
    const std::vector<pid_t> init = rig::ChildrenOf(engine_->pid());
    std::error_code gone;
    return !init.empty() &&
           read_symlink(Path(fmt::format("/proc/{}/exe", init[0])), gone).filename() == name;
  }

  bool Answers() const {
    try {
      return server().Connect().Number("select 1") == 1;
    } catch (const rig::SqlError&) {
      return false;
    }
  }

  void UseEmptyVolume() {
    pgdata_ = "/var/lib/postgresql/18/docker";
    permissions(Path("/var/lib/postgresql"), std::filesystem::perms(01777));  // As in the image.
    const Path scripts = scratch_ / "initdb.d";
    create_directory(scripts);
    WriteFile(scripts / "first.sql", "create table seeded as select 42 as n;");
    rig::GiveToClusterUser(scripts / "first.sql");
    environment_.push_back("INIT_SCRIPTS=" + scripts.native());
  }

  std::string WithoutSysAdmin() const { return capabilities_ + ",-SYS_ADMIN"; }
  const rig::Cluster& server() const { return *server_; }
  std::string Log() const { return ReadFile(log_); }

  std::string capabilities_;
  Words user_ = {"--no-new-privs"};
  Words environment_;
  Path pgdata_;
  const Path log_ = scratch_ / "container.log";
  std::optional<rig::Cluster> server_;  // Only for connecting.
  std::optional<rig::Process> engine_;
};

TEST_F(Container, AnEmptyVolumeIsSetUpAndTheNextContainerHealsFromItsState) {
  EXPECT_EQ(CapabilitiesIn("kubernetes.yaml"), CapabilitiesIn("compose.yaml"));
  UseEmptyVolume();
  const Path secret = scratch_ / "secret";
  WriteFile(secret, "only root reads this");
  permissions(secret, std::filesystem::perms::owner_read);
  environment_.push_back("POSTGRES_PASSWORD_FILE=" + secret.native());
  environment_.emplace_back("CLOGFS_OPTIONS=--mode checkpoint --log-mib 4");
  ASSERT_TRUE(Starts({"-c", "work_mem=77kB"}));
  ASSERT_TRUE(IsProtected());
  EXPECT_EQ(Status().at("mode"), "checkpoint");
  EXPECT_EQ(server().Connect().Value("show work_mem"), "77kB");
  EXPECT_TRUE(
      Mentions(rig::RunOrThrow(Inside({"cat", "/proc/1/status"})), "CapPrm:\t0000000000000000"));
  const Workload workload(server(), "a");
  EXPECT_EQ(Stop(SIGINT), 0) << Log();

  ASSERT_TRUE(remove(pgdata_ / SlruPath(Slru::kXact, version()) / "0000"));
  // As Kubernetes does for an fsGroup.
  ASSERT_TRUE(Succeeds({{"chmod", "-R", "g+rwX", pgdata_}}));
  ASSERT_TRUE(Starts());
  ASSERT_TRUE(IsProtected());
  const nlohmann::json status = Status();
  EXPECT_EQ(status.at("adoptions"), 0);
  EXPECT_GT(status.at("pages_healed"), 0);
  EXPECT_EQ(status.at("last_stop"), "clean");
  workload.Verify(server());
  EXPECT_EQ(server().Connect().Number("select n from seeded"), 42);
  EXPECT_EQ(Stop(SIGTERM), 0) << Log();
}

TEST_F(Container, AFolderOfTheHostServesAsTheVolume) {
  UseEmptyVolume();
  permissions(Path("/var/lib/postgresql"), std::filesystem::perms(0755));
  environment_.emplace_back("POSTGRES_PASSWORD=secret");
  ASSERT_TRUE(Starts());
  EXPECT_TRUE(IsProtected());
  EXPECT_EQ(Stop(SIGINT), 0) << Log();
}

TEST_F(Container, AFailedSetUpEndsTheContainer) {
  UseEmptyVolume();
  LaunchServer();
  EXPECT_EQ(engine_->Wait(), 1);
  EXPECT_TRUE(Mentions(Log(), "password"));
  EXPECT_FALSE(Mentions(Log(), "clogfs:"));
}

TEST_F(Container, NothingThatHappensToTheDaemonRestartsASession) {
  environment_ = {"CLOGFS_OPTIONS=--hang-seconds 1"};
  ASSERT_TRUE(Starts());
  ASSERT_TRUE(IsProtected());
  rig::Connection session = server().Connect();
  for (const char* process : {"worker_pid", "spare_pid", "keeper_pid", "keeper_pid"}) {
    ASSERT_TRUE(Replaces(process));
    session.Query("select txid_current(); checkpoint");
  }
  ASSERT_TRUE(Replaces("worker_pid", "STOP"));
  ASSERT_TRUE(Succeeds(Inside({"clogfs", "upgrade"})));
  ASSERT_TRUE(Replaces("keeper_pid"));
  const std::string kill_parent = "kill -s KILL $(sed -n 's/^PPid://p' /proc/$0/status)";
  ASSERT_TRUE(Succeeds(Inside({"sh", "-c", kill_parent, Status().at("keeper_pid").dump()})));
  ASSERT_TRUE(Replaces("worker_pid"));
  ASSERT_TRUE(Succeeds(Inside({"clogfs", "unmount"})));
  session.Query("select txid_current(); checkpoint");
  EXPECT_EQ(Stop(SIGINT), 0);
}

TEST_F(Container, NorDoesTheDeathOfAKeeperThatWasAttachedFromInside) {
  const std::string with_sys_admin = std::exchange(capabilities_, WithoutSysAdmin());
  ASSERT_TRUE(Starts());
  rig::Connection session = server().Connect();
  capabilities_ = with_sys_admin + ",+SYS_PTRACE";
  rig::Process attach(Inside({"clogfs", "attach"}), scratch_ / "attach.log");
  ASSERT_TRUE(Eventually([&] {
    session.Query("select txid_current(); checkpoint");
    return !attach.Running();
  }));
  ASSERT_EQ(attach.Wait(), 0) << ReadFile(scratch_ / "attach.log");
  ASSERT_TRUE(Replaces("keeper_pid"));
  session.Query("select txid_current(); checkpoint");
}

TEST_F(Container, AKilledContainerLosesNothing) {
  environment_ = {"CLOGFS_OPTIONS=--mode checkpoint"};
  ASSERT_TRUE(Starts());
  ASSERT_TRUE(IsProtected());
  const Workload workload(server(), "a");
  Stop(SIGKILL);
  ASSERT_TRUE(Starts());
  ASSERT_TRUE(IsProtected());
  EXPECT_EQ(Status().at("adoptions"), 0);
  workload.Verify(server());
}

TEST_F(Container, AStopIsObeyedWhileClogfsIsStillMounting) {
  const Descriptor global = OpenFile(data() / "global", O_RDONLY);
  ASSERT_EQ(flock(global.get(), LOCK_EX), 0);  // As a daemon that is slow to end.
  LaunchServer();
  ASSERT_TRUE(Eventually([&] { return !!Mentions(Log(), "waiting"); }));
  EXPECT_EQ(Stop(SIGINT), 128 + SIGINT);
}

TEST_F(Container, WithoutAPrivilegeTheServerStartsAndTheLogNamesIt) {
  const auto expect_native_start = [&](const std::string& lack) {
    ASSERT_TRUE(Starts());
    EXPECT_TRUE(Mentions(Log(), lack));
    EXPECT_TRUE(Mentions(Log(), "going on without clogfs"));
    EXPECT_EQ(Stop(SIGINT), 0);
  };
  const std::string all = std::exchange(capabilities_, WithoutSysAdmin());
  expect_native_start("CAP_SYS_ADMIN");
  capabilities_ = all;
  // The scratch system's own device.
  ASSERT_EQ(mount(nullptr, "/dev/fuse", nullptr, MS_REMOUNT | MS_BIND | MS_NODEV, nullptr), 0);
  expect_native_start("/dev/fuse");

  remove(Xact() / "0000");
  LaunchServer();
  EXPECT_EQ(engine_->Wait(), 1);
  EXPECT_TRUE(Mentions(Log(), "clogfs: error"));
}

TEST_F(Container, AnotherUserThanRootMountsThroughFusermount) {
  user_ = {"--reuid=postgres", "--regid=postgres", "--clear-groups"};
  capabilities_ = "-all,+DAC_READ_SEARCH,+SYS_ADMIN";
  environment_ = {"CLOGFS_OPTIONS=--visible"};
  ASSERT_TRUE(Starts());
  ASSERT_TRUE(IsProtected());
  rig::Connection session = server().Connect();
  ASSERT_TRUE(Replaces("keeper_pid"));
  session.Query("select txid_current(); checkpoint");
  EXPECT_TRUE(Succeeds(Inside({"clogfs", "unmount"})));
  EXPECT_EQ(Stop(SIGINT), 0);

  user_.emplace_back("--no-new-privs");
  ASSERT_TRUE(Starts());
  EXPECT_TRUE(Mentions(Log(), "no-new-privileges"));
}

TEST_F(Container, TheMountsGoWhereTheServerWill) {
  pgdata_ = scratch_ / "configuration";
  rig::MakeClusterFolder(pgdata_);
  for (const char* name : {"PG_VERSION", "postgresql.conf", "pg_hba.conf", "pg_ident.conf"}) {
    copy_file(data() / name, pgdata_ / name);
  }
  ASSERT_TRUE(Starts({"-c", "data_directory=" + data().native()}));
  pgdata_ = data();
  EXPECT_TRUE(IsProtected());
}

TEST_F(Container, OtherCommandsMountNothing) {
  const auto output_of = [&](const Words& arguments) {
    Launch(arguments);
    EXPECT_EQ(engine_->Wait(), 0) << Log();
    return Log();
  };
  EXPECT_EQ(output_of({"bash", "-c", "echo $$ $EUID \"$0\"", "a b"}), "1 0 a b\n");
  EXPECT_TRUE(Mentions(output_of({"--help"}), "is the PostgreSQL server"));
  EXPECT_TRUE(Mentions(output_of({"postgres", "-C", "max_connections"}), "20\n"));
  EXPECT_FALSE(exists(State()));
}

}  // namespace
}  // namespace clogfs::test
