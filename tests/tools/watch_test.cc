// A cluster whose servers are started by hand, under `clogfs watch`.

#include <fcntl.h>
#include <sys/stat.h>

#include "clogengine/host/process_watch.h"
#include "fusefs/ipc/control_socket.h"
#include "fusefs/watch/watch_lock.h"
#include "iosched/disk.h"
#include "lab/clogfs_program.h"
#include "tests/postgres/workload.h"
#include "tests/tools/tools_fixture.h"

namespace clogfs::test {
namespace {

using namespace std::chrono_literals;

class Watching : public InstalledFixture {
 protected:
  std::string Bindir() const override { return "/usr/lib/postgresql/" + DebianVersion() + "/bin"; }
  Words Packages() const override { return {"rsync", "strace"}; }

  void SetUp() override {
    InstalledFixture::SetUp();
    if (!system_) return;
    served_.insert(data());
    cluster().Configure({{"unix_socket_directories", cluster().LogFile().parent_path()}});
    // As people type it.
    rig::RunOrThrow({.command = {"clogfs", "watch", "-D", data().filename() / "", "--mode=strict"},
                     .directory = data().parent_path()});
  }

  rig::Launch PgCtl(const std::string& verb, const std::string& mode = "fast") {
    return cluster().Tool("pg_ctl",
                          {verb, "-w", "-m", mode, "-D", data(), "-l", cluster().LogFile()});
  }
  void Start() {
    ASSERT_TRUE(Succeeds(PgCtl("start"))) << cluster().LogTail();
    EXPECT_TRUE(ServedByClogfs(data()));
  }
  void Shell(const std::string& script) {
    EXPECT_TRUE(Succeeds({{"sh", "-ec", script, data(), scratch_ / "backup"}}));
  }
  void Sql(const std::string& sql) { cluster().Connect().Query(sql); }

  bool BecomesProtected() {
    return Eventually([&] {
      Sql("select txid_current(); checkpoint");
      return StatusOf(data()).at("protected") == true;
    });
  }

  // What restic asks of each file.
  bool ControlIsOrdinary() const {
    FileStatus file{};
    FileStatus folder{};
    return stat(Control().c_str(), &file) == 0 && stat(data().c_str(), &folder) == 0 &&
           file.st_dev == folder.st_dev;
  }
};

TEST_F(Watching, EachWayOfRestoringWorksTheMomentThatTheServerHasStopped) {
  Start();
  const Workload workload(cluster(), "a");
  StopServer(data());
  Shell(R"(cp -a "$0" "$1")");
  for (const char* restore :
       {R"(rsync -aI --delete "$1/" "$0")", R"(rm -r "$0"/*; cp -a "$1/." "$0")",
        R"(rm -r "$0"; cp -a "$1" "$0")",
        R"(cp -a "$1" "$0.new"; mv "$0" "$0.old"; mv "$0.new" "$0")"}) {
    SCOPED_TRACE(restore);
    Start();
    workload.Verify(cluster());
    Sql("create table later (n int)");  // It would fail if the last one had stayed.
    StopServer(data());
    EXPECT_TRUE(ControlIsOrdinary());
    Shell(restore);
    ASSERT_TRUE(Eventually([&] { return rig::IsBlocked(FindWatcher(data())); }));
  }
  Start();
  workload.Verify(cluster());
}

TEST_F(Watching, AServerThatStartedUnseenIsAttachedTo) {
  StopWatcher(data());
  ASSERT_TRUE(Succeeds(PgCtl("start")));
  rig::RunOrThrow({{"clogfs", "watch", "-D", data()}});
  EXPECT_TRUE(BecomesProtected());
}

TEST_F(Watching, NoMountStaysOnceWhoeverUsedTheFolderAtTheStopHasLeft) {
  const size_t mounts = ReadFile("/proc/self/mountinfo").size();
  Start();
  Descriptor visitor(open(data().c_str(), O_RDONLY | O_CLOEXEC));
  StopServer(data());
  ASSERT_TRUE(Eventually([&] { return StatusOf(data()).at("mounted") == false; }));
  visitor.Close();
  EXPECT_TRUE(Eventually([&] { return ReadFile("/proc/self/mountinfo").size() == mounts; }, 20s));
}

TEST_F(Watching, AShellThatWasInTheFolderBeforeAStartMakesWholeBackupsAndLeavesNoMount) {
  const size_t mounts = ReadFile("/proc/self/mountinfo").size();
  const std::string script = R"sh(
      for round in 1 2 3; do
        cd "$0"
        runuser -u "$(stat -c %U .)" -- "$1" -w -D "$0" -l "$2" $([ $round = 1 ] || echo re)start
        clogfs status -D . | grep -q ^Protected
        tar --one-file-system -c . | tar -t | grep -q pg_xact/0000
      done)sh";
  EXPECT_TRUE(
      Succeeds({{"sh", "-exc", script, data(), Path(Bindir()) / "pg_ctl", cluster().LogFile()}}));
  EXPECT_TRUE(ServedByClogfs(data()));
  StopServer(data());
  EXPECT_TRUE(Eventually([&] { return ReadFile("/proc/self/mountinfo").size() == mounts; }, 20s));
}

TEST_F(Watching, AnAttachEndsIfTheServerGoesBeforeTheMountsAreInPlace) {
  StopWatcher(data());
  ASSERT_TRUE(Succeeds(PgCtl("start")));
  // The keeper holds the daemon's lock before it starts a worker, and places the mounts only after.
  rig::Process attach(
      {{"strace", "--env=LSAN_OPTIONS=detect_leaks=0", "-f", "-o", "/dev/null", "--trace=setuid",
        "--inject=setuid:delay_enter=5s", "clogfs", "attach", "--hang-seconds=60", "-D", data()}},
      scratch_ / "attach.log");
  ASSERT_TRUE(Eventually([&] { return DaemonIsAnnounced(FindDataDirectory(data())); }));
  StopServer(data());
  ASSERT_TRUE(attach.WaitFor(30s));
  EXPECT_TRUE(Mentions(ReadFile(scratch_ / "attach.log"), "no server can be seen"));
}

// A killed postmaster's checkpointer goes on with its checkpoint, whose fsyncs were deferred.
TEST_F(Watching, TheGateOutlastsAKilledPostmasterUntilItsPagesAreSynced) {
  const auto is_gated = [&] {
    return bool{Mentions(ReadFile("/proc/self/mountinfo"), Control().native() + " ")};
  };
  Start();
  const ProcessWatch worker(StatusOf(data()).at("worker_pid").get<pid_t>());
  worker.Signal(SIGSTOP);
  StopServer(data(), SIGKILL);
  EXPECT_FALSE(Eventually([&] { return !is_gated(); }, 500ms));
  worker.Signal(SIGCONT);
  EXPECT_TRUE(Eventually([&] { return !is_gated(); }));
}

TEST_F(Watching, AServerStartsOnADiskThatHasRoomForItAlone) {
  const Path volume = scratch_ / "volume";
  rig::MakeClusterFolder(volume);
  const Path copy = volume / "data";
  rig::RunOrThrow({{"mount", "-t", "tmpfs", "-o", "size=200m", "none", volume}});
  rig::RunOrThrow({{"cp", "-a", data(), copy}});
  rig::RunOrThrow({{"clogfs", "watch", "-D", copy}});
  served_.insert(copy);
  const Words start = {"start", "-w", "-D", copy, "-l", cluster().LogFile()};
  int rows = 0;
  // With no copy of the pages yet, then to make one, and then with it.
  for (const bool is_full : {true, false, true}) {
    remove(volume / "filler");
    const std::string filler = std::to_string(space(volume).available - 600'000);
    if (is_full) rig::RunOrThrow({{"fallocate", "--length", filler, volume / "filler"}});
    ASSERT_TRUE(Succeeds(cluster().Tool("pg_ctl", start))) << cluster().LogTail();
    Sql("create table if not exists t (n int); insert into t values (1)");
    EXPECT_EQ(cluster().Connect().Number("select count(*) from t"), ++rows);
    if (!is_full) {
      EXPECT_TRUE(ServedByClogfs(copy));
    }
    StopServer(copy);
    ASSERT_TRUE(Eventually([&] { return StatusOf(copy).at("mounted") == false; }));
  }
}

// restic --one-file-system makes such a backup, since a running server's pg_control is a mount.
TEST_F(Watching, AHotBackupThatLacksPgControlIsRepairedWithEveryRow) {
  Start();
  const Workload workload(cluster(), "a");
  rig::Cluster restored(cluster().postgres(), scratch_ / "restored");
  ASSERT_TRUE(Succeeds(cluster().Tool("pg_basebackup", {"-D", restored.data(), "-c", "fast"})));
  ASSERT_TRUE(remove(restored.data() / "global/pg_control"));
  EXPECT_TRUE(
      Succeeds({{"clogfs", "repair", "--apply", "--bindir", Bindir(), "-D", restored.data()}}));
  restored.Start();
  workload.Verify(restored);
}

TEST_F(Watching, ARestartKeepsTheCopyAndTheOptionsHoweverTheServerEnded) {
  Start();
  const Workload workload(cluster(), "a");
  for (const char* mode : {"fast", "immediate", "fast", "immediate"}) {
    ASSERT_TRUE(Succeeds(PgCtl("restart", mode))) << cluster().LogTail();
    EXPECT_TRUE(ServedByClogfs(data()));
    EXPECT_EQ(StatusOf(data()).at("adoptions"), 0);
    EXPECT_EQ(StatusOf(data()).at("mode"), "strict");
  }
  EXPECT_TRUE(FailsSaying(PgCtl("start"), "might be running"));
  EXPECT_TRUE(ServedByClogfs(data()));
  workload.Verify(cluster());
}

TEST_F(Watching, KnownDamageRefusesAStartInTheServersOwnLogAndRepairIsLeftAlone) {
  Start();
  Sql("create table t (n int)");
  Sql("insert into t values (1)");
  StopServer(data());
  Clogfs({"unmount"});
  remove_all(State());
  WriteFile(Xact() / "0000", "");
  EXPECT_NE(rig::Run(PgCtl("start")).exit_code, 0);
  EXPECT_TRUE(Mentions(cluster().LogTail(), "clogfs: error: "));
  EXPECT_TRUE(Mentions(cluster().LogTail(), "clogfs repair"));
  EXPECT_EQ(file_size(Xact() / "0000"), 0);

  // A trial server opens the same files, through an overlay. This one gets as far as pg_hba.conf.
  const char* trial = R"sh(
      mkdir "$1" "$1/upper" "$1/work"; chown --reference "$0" "$1/upper"; chmod 700 "$1/upper"
      mount -t overlay -o "lowerdir=$0,upperdir=$1/upper,workdir=$1/work" none "$0"
      runuser -u "$(stat -c %U "$0")" -- "$2" -D "$0" -c hba_file=/absent)sh";
  EXPECT_TRUE(FailsSaying({{"unshare", "--mount", "sh", "-ec", trial, data(), scratch_ / "trial",
                            Path(Bindir()) / "postgres"}},
                          "/absent"));
  EXPECT_TRUE(Succeeds({{"clogfs", "repair", "--apply", "-D", data()}}));
  Start();
  EXPECT_EQ(cluster().Connect().Number("select count(*) from t"), 1);
}

TEST_F(Watching, AnotherDaemonIsLeftToServeItsServersWithoutDelay) {
  const std::string pg_ctl = Path(Bindir()) / "pg_ctl";
  ASSERT_TRUE(
      Succeeds({{"clogfs", "run", "-D", data(), "--", "sh", "-ec",
                 R"("$0" -l "$1" start; "$0" -l "$1" restart)", pg_ctl, cluster().LogFile()}}));
  EXPECT_TRUE(ServedByClogfs(data()));
  EXPECT_TRUE(ControlIsOrdinary());
  EXPECT_FALSE(Mentions(ReadFile(cluster().LogFile()), "clogfs: "));

  // From outside, where that daemon's mounts are not.
  ASSERT_TRUE(Succeeds(PgCtl("restart")));
  EXPECT_TRUE(ServedByClogfs(data()));
  EXPECT_EQ(StatusOf(data()).at("mode"), "strict");
}

TEST_F(Watching, AnUnmountLastsUntilTheNextStartAndDeadMountsAreCleared) {
  Start();
  const Workload workload(cluster(), "a");
  Clogfs({"unmount"});
  EXPECT_TRUE(
      Succeeds(cluster().Tool("pg_basebackup", {"-D", data().native() + "2", "-c", "fast"})));
  EXPECT_FALSE(Eventually([&] { return StatusOf(data()).at("mounted") == true; }, 1500ms));

  ASSERT_TRUE(Succeeds(PgCtl("restart")));
  EXPECT_TRUE(ServedByClogfs(data()));
  rig::KillTogether(lab::DaemonProcesses(StatusOf(data())));
  EXPECT_TRUE(Eventually([&] { return StatusOf(data()).at("dead_mounts") == false; }, 20s));
  Sql("checkpoint");
  workload.Verify(cluster());
}

TEST_F(Watching, NoFaultOfTheWatcherKeepsAServerDown) {
  EXPECT_TRUE(FailsSaying({{"clogfs", "watch", "-D", data()}}, "already watching"));
  const auto starts_natively = [&] {
    ASSERT_TRUE(Succeeds(PgCtl("start"))) << cluster().LogTail();
    EXPECT_TRUE(ControlIsOrdinary());
    StopServer(data());
  };
  rename(Path("/usr/bin/clogfs"), Path("/usr/bin/clogfs.gone"));
  starts_natively();

  // Patroni and pg_ctl would wait for it for ever.
  const ProcessWatch watcher(FindWatcher(data()));
  watcher.Signal(SIGSTOP);
  rig::Process start(PgCtl("start"), scratch_ / "start.log");
  EXPECT_TRUE(start.WaitFor(40s));
  watcher.Signal(SIGKILL);
  EXPECT_EQ(start.Wait(), 0);
}

}  // namespace
}  // namespace clogfs::test
