// Putting the mounts under a server that is running.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "clogengine/host/process_watch.h"
#include "tests/cluster_fixture.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {
namespace {

// Holds a process at the start of a system call.
class HeldProcess {
 public:
  using Call = decltype(__ptrace_syscall_info::entry);

  explicit HeldProcess(pid_t pid) : pid_(pid) {
    Checked(ptrace(PTRACE_SEIZE, pid_, 0, PTRACE_O_TRACESYSGOOD), "trace a process");
    Checked(ptrace(PTRACE_INTERRUPT, pid_, 0, 0), "stop a process");
    Wait();
  }
  HeldProcess(const HeldProcess&) = delete;
  HeldProcess& operator=(const HeldProcess&) = delete;
  ~HeldProcess() { Release(); }

  void RunUntil(const std::function<bool(const Call&)>& wanted) {
    __ptrace_syscall_info info{};
    do {
      Checked(ptrace(PTRACE_SYSCALL, pid_, 0, signal_), "resume a process");
      Wait();
      ptrace(PTRACE_GET_SYSCALL_INFO, pid_, sizeof info, &info);
    } while (info.op != PTRACE_SYSCALL_INFO_ENTRY || !wanted(info.entry));
  }
  void Release() const { ptrace(PTRACE_DETACH, pid_, 0, 0); }

  std::string FileOf(uint64_t fd) const {
    return std::filesystem::read_symlink(fmt::format("/proc/{}/fd/{}", pid_, fd));
  }
  std::string TextAt(uint64_t address) const {
    std::array<char, 1024> text{};
    const Descriptor memory = OpenFile(fmt::format("/proc/{}/mem", pid_), O_RDONLY);
    std::ignore = pread(memory.get(), text.data(), text.size() - 1, static_cast<off_t>(address));
    return text.data();
  }

 private:
  void Wait() {
    int status = 0;
    Checked(waitpid(pid_, &status, __WALL), "wait for a process");
    signal_ = (WSTOPSIG(status) & 0x7F) == SIGTRAP ? 0 : WSTOPSIG(status);
  }

  const pid_t pid_;
  int signal_ = 0;
};

template <typename Fixture>
class Attaching : public Fixture {
 protected:
  nlohmann::json Status() const {
    return nlohmann::json::parse(this->Clogfs({"status", "--format", "json"}).out);
  }
  std::string Said() const { return ReadFile(this->scratch_ / "attach"); }

  // Returns once the mounts are there.
  void BeginAttach(const char* option = "--mode=checkpoint") {
    remove(this->scratch_ / "attach");
    attach_.emplace(rig::Launch{{rig::ClogfsBinary(), "attach", option, "-D", this->data()}},
                    this->scratch_ / "attach");
    Eventually([&] { return Mentions(Said(), "waiting for") || !attach_->Running(); });
    EXPECT_TRUE(Mentions(Said(), "checkpoint"));
  }
  int FinishAttach() {
    for (int i = 0; i < 2; ++i) this->cluster().Connect().Query("checkpoint");
    return attach_->Wait();
  }

  bool DaemonEnds() const {
    return Eventually([&] {
      return rig::Run({{"flock", "-n", this->data() / "global", "true"}}).exit_code == 0;
    });
  }

  std::optional<rig::Process> attach_;
};

using AttachOnEachVersion = Attaching<VersionFixture>;
CLOGFS_ON_EACH_VERSION(AttachOnEachVersion);

TEST_P(AttachOnEachVersion, ARunningServerIsProtectedUntilItStops) {
  cluster().Start();
  const Workload before(cluster(), "a");
  BeginAttach();
  const Workload during(cluster(), "b");
  EXPECT_EQ(Status().at("fsyncs_deferred"), 0);
  EXPECT_EQ(Status().at("protected"), false);
  ASSERT_EQ(FinishAttach(), 0) << Said();
  EXPECT_TRUE(Mentions(Said(), "--one-file-system"));
  EXPECT_EQ(Status().at("deferring"), true);
  ASSERT_TRUE(Eventually([&] { return Status().at("pages_unprotected") == 0; }));
  const Workload after(cluster(), "c");

  cluster().Stop();
  ASSERT_TRUE(DaemonEnds());
  EXPECT_TRUE(MountPoints().empty());
  remove(Xact() / "0000");
  const VisibleMount mount(data());
  EXPECT_TRUE(before.HoldsOnceStarted(cluster()));
  during.Verify(cluster());
  after.Verify(cluster());
}

// The first checkpoint that the gate sees has flushed the SLRUs before the backend opens its file.
TEST_P(AttachOnEachVersion, ABackendBetweenItsOpenAndItsWriteIsWaitedFor) {
  cluster().Start();
  rig::Connection session = cluster().Connect();
  BurnXids(session, 1);
  const std::string first_xid = session.Value("select txid_current()");
  const auto backend_pid = static_cast<pid_t>(session.Number("select pg_backend_pid()"));
  const std::vector<pid_t> children = rig::ChildrenOf(cluster().Pid());
  const auto checkpointer_pid = std::ranges::find_if(children, [](pid_t child) {
    return bool{Mentions(ReadFile(fmt::format("/proc/{}/cmdline", child)), "checkpointer")};
  });
  ASSERT_NE(checkpointer_pid, children.end());

  std::future<void> checkpoint;
  std::future<void> burning;
  HeldProcess checkpointer(*checkpointer_pid);
  checkpoint = std::async(std::launch::async, [&] { cluster().Connect().Query("checkpoint"); });
  checkpointer.RunUntil([&](const HeldProcess::Call& call) {
    return call.nr == SYS_openat &&
           checkpointer.TextAt(call.args[1]).ends_with("global/pg_control");
  });
  HeldProcess backend(backend_pid);
  burning = std::async(std::launch::async, [&] { BurnXids(session, 16000); });
  backend.RunUntil([&](const HeldProcess::Call& call) {
    return (call.nr == SYS_pwrite64 || call.nr == SYS_write) &&
           Mentions(backend.FileOf(call.args[0]), "pg_commit_ts");
  });

  BeginAttach();
  checkpointer.Release();
  ASSERT_TRUE(Eventually([&] { return Status().at("checkpoints_awaited") < 2; }));
  EXPECT_EQ(Status().at("checkpoints_awaited"), 1);
  // Were the fence passed, this would record the page as it is before the backend's write.
  Eventually(
      [&] { return Status().at("checkpoints_awaited") == 1 || Status().at("scrub_passes") > 0; });
  backend.Release();
  checkpoint.get();
  burning.get();
  ASSERT_EQ(FinishAttach(), 0) << Said();

  ASSERT_TRUE(Eventually([&] { return Status().at("pages_unprotected") == 0; }));
  EXPECT_EQ(
      session.Number(fmt::format("select count(*) from burnt where xmin::text::bigint > {} and "
                                 "pg_xact_commit_timestamp(xmin) is not null",
                                 first_xid)),
      16000);
  EXPECT_EQ(Status().at("pages_healed"), 0);
  EXPECT_EQ(Clogfs({"check"}).exit_code, 0);
}

using Attach = Attaching<ClusterFixture>;

// From 14 on the checkpointer syncs what backends wrote, and so what they wrote before we came.
TEST_F(Attach, AnFsyncMeanwhileCoversWhatWasWrittenBeforeTheMounts) {
  cluster().Start();
  BeginAttach("--visible");
  const uint64_t synced = Status().at("files_synced");
  EXPECT_EQ(fsync(OpenFile(Xact() / "0000", O_RDWR).get()), 0);
  EXPECT_EQ(Status().at("files_synced"), synced + 1);
}

TEST_F(Attach, AReadMeanwhileSeesAWriteThroughADescriptorFromBefore) {
  cluster().Start();
  const Descriptor before = OpenFile(Xact() / "0000", O_RDWR);
  BeginAttach("--visible");
  const Descriptor after = OpenFile(Xact() / "0000", O_RDONLY);
  for (const char written : {'\x01', '\0'}) {
    char read = 'x';
    ASSERT_EQ(pwrite(before.get(), &written, 1, 8000), 1);
    ASSERT_EQ(pread(after.get(), &read, 1, 8000), 1);
    EXPECT_EQ(read, written);
  }
}

TEST_F(Attach, ItOutlastsAnInterruptionAWorkerAKeeperAndAnUpgrade) {
  cluster().Start();
  BeginAttach();
  attach_->Signal(SIGINT);
  attach_->Wait();
  cluster().Connect().Query("checkpoint");
  rig::KillAndAwait({Status().at("worker_pid")});
  rig::KillAndAwait({Status().at("keeper_pid")});
  ASSERT_TRUE(Eventually([&] { return Status().at("keeper_pid").is_number(); }));
  ASSERT_EQ(Clogfs({"upgrade"}).exit_code, 0);
  EXPECT_EQ(Status().at("checkpoints_awaited"), 1);
  BeginAttach();
  EXPECT_EQ(FinishAttach(), 0) << Said();
  EXPECT_TRUE(Mentions(Clogfs({"attach"}).err, "already mounted"));
  cluster().Stop();
  EXPECT_TRUE(DaemonEnds());
  EXPECT_TRUE(MountPoints().empty());
}

TEST_F(Attach, AServerInAContainerGetsTheMountsAndNobodyElseDoes) {
  // Followed from our own root, such a link leads past the container's mounts.
  const Path elsewhere = data().parent_path() / "elsewhere";
  rename(Xact(), elsewhere);
  create_directory_symlink(elsewhere, Xact());
  const rig::User owner = rig::ClusterUser();
  rig::Launch launch = cluster().Tool("postgres", {"-D", data(), "-k", data().parent_path()});
  launch.command.insert(launch.command.begin(),
                        {"unshare", "--mount-proc", "--pid", "--kill-child", "--setgid",
                         std::to_string(owner.gid), "--setuid", std::to_string(owner.uid)});
  launch.user.reset();
  rig::Process container(launch, scratch_ / "server.log");
  ASSERT_TRUE(
      Eventually([&] { return rig::Run(cluster().Tool("pg_isready", {})).exit_code == 0; }));
  const ProcessWatch server(rig::ChildrenOf(container.pid()).at(0));

  BeginAttach("--visible");
  EXPECT_EQ(FinishAttach(), 0) << Said();
  EXPECT_FALSE(Mentions(Said(), "warning"));
  EXPECT_TRUE(MountPoints().empty());
  rig::Connection session = cluster().Connect();
  BurnXids(session, 8000);
  EXPECT_GT(Status().at("page_writes"), 0);
  EXPECT_EQ(Clogfs({"unmount"}).exit_code, 0);
  session.Query("checkpoint");

  BeginAttach("--visible");
  server.Signal(SIGINT);
  EXPECT_EQ(container.Wait(), 0);
  EXPECT_TRUE(DaemonEnds());
}

TEST_F(Attach, ItReportsDamageAndStopsNothing) {
  cluster().Start();
  rig::Connection session = cluster().Connect();
  BurnXids(session, 60000);
  session.Query("checkpoint");
  remove(Folder(Slru::kCommitTs) / "0001");
  BeginAttach();
  EXPECT_EQ(FinishAttach(), 1);
  EXPECT_TRUE(Mentions(Said(), "pg_commit_ts/0001"));
  EXPECT_EQ(Status().at("protected"), true);
  BurnXids(session, 1);
}

TEST_F(Attach, ItNeedsRootAndAServer) {
  EXPECT_TRUE(Mentions(Clogfs({"attach"}).err, "No server is running"));
  cluster().Start();
  EXPECT_TRUE(Mentions(ClogfsAsOwner("attach").err, "takes root"));
  EXPECT_TRUE(MountPoints().empty());
}

}  // namespace
}  // namespace clogfs::test
