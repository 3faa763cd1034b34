// A worker or a keeper that dies or hangs is replaced, and those who use the mounts see only a
// pause.

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <future>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "clogengine/host/process_watch.h"
#include "tests/cluster_fixture.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {
namespace {

using std::chrono::milliseconds;

// Returns once the next worker serves.
void Replace(const Mount& mount, int signal = SIGKILL) {
  const auto worker = static_cast<pid_t>(mount.Count("worker_pid"));
  const ProcessWatch watch(worker);
  ASSERT_EQ(kill(worker, signal), 0);
  ASSERT_TRUE(watch.WaitForExit(std::chrono::seconds(60)));
  ASSERT_NE(mount.Count("worker_pid"), worker);
}

// Runs `round` over and over, while the worker is replaced this often. Every `freeze_every`th one
// is frozen, and the others are killed.
void ReplaceDuring(const Mount& mount, int times, int freeze_every,
                   const std::function<void()>& round) {
  std::atomic<bool> done = false;
  auto rounds = std::async(std::launch::async, [&] {
    while (!done) round();
  });
  const std::shared_ptr<void> finish(nullptr, [&](void*) { done = true; });
  std::mt19937 random(1);
  for (int i = 1;
       i <= times && rounds.wait_for(milliseconds(random() % 60)) != std::future_status::ready;
       ++i) {
    Replace(mount, i % freeze_every == 0 ? SIGSTOP : SIGKILL);
  }
  done = true;
  rounds.get();
}

class Keeper : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }
};

TEST_F(Keeper, OpenFilesOutliveAWorker) {
  const VisibleMount mount(data());
  create_directory(Xact() / "folder");
  WriteFile(Xact() / "0001", "segment");
  WriteFile(Xact() / "before", "other");
  const Descriptor segment = OpenFile(Xact() / "0001", O_RDWR);
  const Descriptor renamed = OpenFile(Xact() / "before", O_RDWR);
  rename(Xact() / "before", Xact() / "folder/after");

  Replace(mount);
  WriteFile(Xact() / "0002", "takes a node ID");
  EXPECT_EQ(pwrite(segment.get(), "S", 1, 0), 1);
  EXPECT_EQ(pwrite(renamed.get(), "O", 1, 0), 1);
  EXPECT_EQ(fsync(renamed.get()), 0);
  EXPECT_EQ(ReadFile(Xact() / "0001"), "Segment");
  EXPECT_EQ(ReadFile(Xact() / "folder/after"), "Other");
  EXPECT_EQ(ReadFile(Xact() / "0002"), "takes a node ID");
  EXPECT_EQ(mount.Count("worker_restarts"), 1U);
  EXPECT_EQ(mount.Count("adoptions"), 0U);
  EXPECT_TRUE(Mentions(ReadFile(Parts() / "daemon.log"), "a worker that died of SIGKILL"));
}

TEST_F(Keeper, AFileThatLostItsNameUnderTheLastWorkerCanStillBeWrittenAndSynced) {
  const VisibleMount mount(data());
  const Descriptor file = OpenFile(Xact() / "0001", O_RDWR | O_CREAT);
  ASSERT_TRUE(remove(Xact() / "0001"));
  Replace(mount);
  EXPECT_EQ(write(file.get(), Bytes(kPageBytes, 'x').data(), kPageBytes), kPageBytes);
  EXPECT_EQ(fsync(file.get()), 0);
}

TEST_F(Keeper, AListingThatSpansTwoWorkersSkipsNothing) {
  const VisibleMount mount(data());
  const Path folder = Xact() / "many";
  create_directory(folder);
  std::set<std::string> unseen = {".", ".."};
  for (int i = 0; i < 500; ++i) {
    WriteFile(folder / *unseen.insert(fmt::format("{:0200}", i)).first, "");
  }
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (const dirent* entry = readdir(listing.get())) {
    EXPECT_EQ(unseen.erase(entry->d_name), 1U) << entry->d_name;
    unlinkat(dirfd(listing.get()), entry->d_name, 0);  // As the server does when it truncates.
    if (unseen.size() == 450) Replace(mount);
  }
  EXPECT_EQ(unseen.size(), 0U);
}

TEST_F(Keeper, RequestsSucceedWheneverAWorkerDies) {
  const VisibleMount mount(data());
  const Path folder = Xact() / "folder";
  ReplaceDuring(mount, 60, 61, [&] {
    Checked(mkdir(folder.c_str(), 0700), "mkdir");
    const Descriptor file = OpenFile(folder / "a", O_RDWR | O_CREAT | O_EXCL);
    Checked(symlink("a", (folder / "b").c_str()), "symlink");
    Checked(::rename((folder / "a").c_str(), (folder / "b").c_str()), "rename");
    Checked(write(file.get(), "x", 1), "write");
    Checked(unlink((folder / "b").c_str()), "unlink");
    Checked(rmdir(folder.c_str()), "rmdir");
  });
}

TEST_F(Keeper, AWorkerMayDieAtAnyMomentOfItsTakeover) {
  const VisibleMount mount(data());
  const nlohmann::json first = mount.Status();
  std::atomic<bool> done = false;
  auto writer = std::async(std::launch::async, [&] {
    const Descriptor file = OpenFile(Xact() / "0001", O_RDWR | O_CREAT);
    Bytes page;
    for (unsigned round = 0; !done || round == 0; ++round) {
      page = Noise(kPageBytes, round);
      Checked(pwrite(file.get(), page.data(), page.size(), 0), "write");
      Checked(fsync(file.get()), "fsync");
    }
    return page;
  });
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 30'000));
    for (const pid_t child : rig::ChildrenOf(first.at("keeper_pid"))) {
      if (child != first.at("spare_pid")) kill(child, SIGKILL);
    }
  }
  done = true;
  const Bytes last = writer.get();
  EXPECT_TRUE(ReadFile(Xact() / "0001") == last);
  EXPECT_TRUE(BecomesProtected(mount));
  EXPECT_EQ(mount.Count("lifetime_pages_healed"), 0U);
}

// Stops only those of a process's threads that have this name, and returns them.
std::vector<pid_t> StopThreads(pid_t process, const std::string& name) {
  std::vector<pid_t> stopped;
  const Path tasks = fmt::format("/proc/{}/task", process);
  for (const std::string& task : NamesIn(tasks)) {
    if (ReadFile(tasks / task / "comm") != name + "\n") continue;
    stopped.push_back(std::stoi(task));
    Checked(ptrace(PTRACE_SEIZE, stopped.back(), 0, 0), "trace a thread");
    Checked(ptrace(PTRACE_INTERRUPT, stopped.back(), 0, 0), "stop a thread");
    waitpid(stopped.back(), nullptr, __WALL);
  }
  return stopped;
}

// Steps the worker through the request, one system call at a time, and kills it once `now` holds
// for a stopped thread. Says whether the request was still unanswered then.
bool KillDuring(pid_t worker, const std::function<void()>& request,
                const std::function<bool(pid_t thread)>& now) {
  const std::vector<pid_t> threads = StopThreads(worker, "directory");
  for (const pid_t thread : threads) ptrace(PTRACE_SYSCALL, thread, 0, 0);
  std::future<void> answer = std::async(std::launch::async, request);
  const auto unanswered = [&] {
    return answer.wait_for(milliseconds(0)) != std::future_status::ready;
  };
  bool reached = false;
  for (size_t turn = 0; !reached && unanswered(); ++turn) {
    const pid_t thread = threads.at(turn % threads.size());
    if (waitpid(thread, nullptr, __WALL | WNOHANG) != thread) {
      std::this_thread::yield();
      continue;
    }
    reached = now(thread);
    if (!reached) ptrace(PTRACE_SYSCALL, thread, 0, 0);
  }
  reached &= unanswered();
  kill(worker, SIGKILL);
  for (const pid_t thread : threads) {
    while (waitpid(thread, nullptr, __WALL) == thread) continue;
  }
  answer.get();
  return reached;
}

bool IsAboutToReply(pid_t thread) {
  return ReadFile(fmt::format("/proc/{}/syscall", thread))
      .starts_with(fmt::format("{} ", SYS_writev));
}

TEST_F(Keeper, ARequestThatWasDoneAndNotAnsweredSucceedsWhenItIsRepeated) {
  const Descriptor beneath = OpenFile(Xact(), O_RDONLY | O_DIRECTORY);
  const VisibleMount mount(data());
  const Path folder = Xact() / "folder";
  const Path native = Path(beneath.ProcPath()) / "folder";
  const Path a = folder / "a";
  const Path b = folder / "b";
  uint64_t kills = 0;
  // The worker dies straight after the change, or with only the reply left to send.
  for (const bool at_the_reply : {false, true}) {
    const auto repeat = [&](const char* name, const std::function<long()>& call,
                            const std::function<bool()>& is_done) {
      SCOPED_TRACE(fmt::format("{}, at the reply: {}", name, at_the_reply));
      ASSERT_FALSE(is_done());
      EXPECT_TRUE(KillDuring(
          static_cast<pid_t>(mount.Count("worker_pid")), [&] { Checked(call(), name); },
          [&](pid_t thread) { return is_done() && (!at_the_reply || IsAboutToReply(thread)); }));
      EXPECT_EQ(mount.Count("worker_restarts"), ++kills);
      EXPECT_TRUE(is_done());
    };
    // clang-format off
    repeat("mkdir", [&] { return mkdir(folder.c_str(), 0700); }, [&] { return exists(native); });
    Descriptor file;
    repeat("create", [&] { return (file = OpenFile(a, O_RDWR | O_CREAT | O_EXCL)).get(); },
           [&] { return exists(native / "a"); });
    repeat("symlink", [&] { return symlink("a", b.c_str()); },
           [&] { return is_symlink(native / "b"); });
    repeat("rename", [&] { return ::rename(a.c_str(), b.c_str()); },
           [&] { return !exists(native / "a"); });
    repeat("write", [&] { return write(file.get(), "x", 1); },
           [&] { return ReadFile(native / "b") == "x"; });
    repeat("unlink", [&] { return unlink(b.c_str()); }, [&] { return !exists(native / "b"); });
    repeat("rmdir", [&] { return rmdir(folder.c_str()); }, [&] { return !exists(native); });
    // clang-format on
  }
}

// A drop of the kernel's caches waits for a page's lock, which a read holds until it is answered.
class KeeperInADrop : public Keeper {
 protected:
  void SetUp() override {
    Keeper::SetUp();
    if (IsSkipped() || HasFailure()) return;
    mount_.emplace(data());
    known_ = OpenFile(Xact() / "0000", O_RDONLY);
    keepers_ = {mount_->Status().at("keeper_pid"), mount_->Status().at("spare_pid")};
    worker_ = static_cast<pid_t>(mount_->Count("worker_pid"));
    stopped_ = StopThreads(worker_, "directory");
    ASSERT_FALSE(stopped_.empty());
    reading_ = std::async(std::launch::async, [this] {
      reader_ = gettid();
      return pread(known_.get(), &byte_, 1, 0);
    });
    ASSERT_TRUE(Eventually([&] { return rig::IsBlocked(reader_); }));
    const char* script = "echo $$ > postmaster.pid && exec cat global/pg_control";
    server_.emplace(rig::Launch{{"sh", "-c", script}, rig::ClusterUser(), {}, data()},
                    scratch_ / "log");
    // A child of the worker makes the drop.
    EXPECT_TRUE(
        Eventually([&] { return std::ranges::any_of(rig::ChildrenOf(worker_), rig::IsBlocked); }));
    EXPECT_TRUE(server_->Running());
  }

  void TearDown() override {
    known_.Close();
    mount_.reset();
    Keeper::TearDown();
  }

  void KillWorker() {
    kill(worker_, SIGKILL);
    for (const pid_t thread : stopped_) waitpid(thread, nullptr, __WALL);
  }

  std::optional<VisibleMount> mount_;
  Descriptor known_;
  std::vector<pid_t> keepers_;
  pid_t worker_ = 0;
  std::vector<pid_t> stopped_;
  std::atomic<pid_t> reader_ = 0;
  char byte_ = 0;
  std::future<ssize_t> reading_;
  std::optional<rig::Process> server_;
};

TEST_F(KeeperInADrop, TheWorkerCanBeKilled) {
  KillWorker();
  EXPECT_EQ(reading_.get(), 1);
  EXPECT_EQ(server_->Wait(), 0);
}

TEST_F(KeeperInADrop, IfEveryProcessDiesUnmountFreesTheReader) {
  rig::KillTogether(keepers_);
  KillWorker();
  mount_->Unmount();
  ASSERT_EQ(reading_.wait_for(std::chrono::seconds(60)), std::future_status::ready);
  EXPECT_EQ(reading_.get(), -1);
}

TEST_F(Keeper, AWorkerThatKeepsCrashingIsGivenUp) {
  const VisibleMount mount(data());
  const ProcessWatch keeper(static_cast<pid_t>(mount.Count("keeper_pid")));
  for (int crash = 1; crash < 10; ++crash) {
    Replace(mount, SIGUSR1);
    // The state may be to blame, so the later ones do without it.
    EXPECT_EQ(mount.Status().at("protected"), crash < 3) << crash;
  }
  EXPECT_TRUE(Mentions(mount.Status().at("unprotected_reason"), "several workers in a row"));
  kill(static_cast<pid_t>(mount.Count("worker_pid")), SIGUSR1);
  ASSERT_TRUE(keeper.WaitForExit(std::chrono::seconds(60)));
  EXPECT_EQ(ErrnoOf(open(Control().c_str(), O_RDONLY)), ENOTCONN);
  EXPECT_TRUE(Mentions(ReadFile(Parts() / "daemon.log"), "died of SIGUSR1, and is not replaced"));
}

// Returns once the next keeper's worker serves.
void ReplaceKeeper(const Mount& mount, int signal = SIGKILL) {
  const nlohmann::json before = mount.Status();
  ASSERT_EQ(kill(before.at("keeper_pid"), signal), 0);
  ASSERT_TRUE(
      Eventually([&] { return mount.Status().at("keeper_pid") == before.at("spare_pid"); }));
}

TEST_F(Keeper, ADeadOrStoppedKeeperIsReplacedByOneThatCanDoAllItDid) {
  const VisibleMount mount(data());
  const Descriptor file = OpenFile(Xact() / "0001", O_RDWR | O_CREAT);
  ReplaceKeeper(mount);
  ReplaceKeeper(mount, SIGSTOP);
  Replace(mount);
  EXPECT_EQ(write(file.get(), "x", 1), 1);
  EXPECT_EQ(fsync(file.get()), 0);
  EXPECT_EQ(mount.Count("keeper_restarts"), 2U);
  EXPECT_EQ(mount.Status().at("protected"), true);

  const ProcessWatch keeper(static_cast<pid_t>(mount.Count("keeper_pid")));
  keeper.Signal(SIGTERM);
  ASSERT_TRUE(keeper.WaitForExit(std::chrono::seconds(60)));
  EXPECT_TRUE(MountPoints().empty());
}

TEST_F(Keeper, AnyTwoOfTheThreeButTheKeeperAndItsSpareMayDieAtOnce) {
  const VisibleMount mount(data());
  for (const char* other : {"keeper_pid", "spare_pid"}) {
    const nlohmann::json before = mount.Status();
    rig::KillTogether({before.at(other), before.at("worker_pid")});
    WriteFile(Xact() / "0001", other);
    EXPECT_TRUE(Eventually([&] {
      const nlohmann::json spare = mount.Status().at("spare_pid");
      return !spare.is_null() && spare != before.at("spare_pid");
    }));
  }
}

TEST_F(Keeper, StatusAndUnmountAnswerWhileTheKeeperIsStopped) {
  VisibleMount mount(data());
  ASSERT_EQ(kill(mount.Status().at("keeper_pid"), SIGSTOP), 0);
  EXPECT_EQ(Clogfs({"status"}).exit_code, 0);
  const Outcome unmount = Clogfs({"unmount"});
  EXPECT_EQ(unmount.exit_code, 0) << unmount.err;
  EXPECT_TRUE(MountPoints().empty());
}

TEST_F(Keeper, NoCommandWaitsWithoutAWordForADaemonThatIsStoppedAltogether) {
  const VisibleMount mount(data());
  const std::vector<pid_t> daemon = lab::DaemonProcesses(mount.Status());
  for (const pid_t process : daemon) kill(process, SIGSTOP);
  std::map<std::string, rig::Process> commands;
  for (const char* name : {"status", "check", "doctor", "trace", "repair", "upgrade", "unmount"}) {
    commands.try_emplace(name, rig::Launch{{rig::ClogfsBinary(), name, "-D", data()}},
                         scratch_ / name);
  }
  for (const auto& [name, command] : commands) {
    const Path output = scratch_ / name;
    EXPECT_TRUE(Eventually([&] { return bool{Mentions(ReadFile(output), "waiting up to")}; }))
        << name << ": " << ReadFile(output);
  }
  commands.clear();
  for (const pid_t process : daemon) kill(process, SIGCONT);
}

// More than there are slots, so they outlive the worker only by having been parked.
TEST_F(Keeper, FsyncsThatWaitForABarrierOutliveAWorker) {
  const VisibleMount mount(data());
  const auto worker = static_cast<pid_t>(mount.Count("worker_pid"));
  constexpr size_t kCallers = 20;
  const uint64_t all = mount.Count("fsyncs_received") + kCallers;
  // On older kernels, a child that had these files open would wait for their fsyncs to close them.
  rig::Process counter(
      [&] { _exit(Eventually([&] { return mount.Count("fsyncs_received") == all; }) ? 0 : 1); });
  std::vector<Descriptor> files;
  for (size_t i = 0; i < kCallers; ++i) {
    files.push_back(OpenFile(Xact() / SegmentName({Slru::kXact, static_cast<uint32_t>(i + 1)}),
                             O_RDWR | O_CREAT));
  }
  const std::vector<pid_t> stopped = StopThreads(worker, "fsyncs");
  ASSERT_EQ(stopped.size(), 1U);
  std::vector<std::future<int>> results;
  results.reserve(kCallers);
  for (const Descriptor& file : files)
    results.push_back(std::async(std::launch::async, fsync, file.get()));
  EXPECT_EQ(counter.Wait(), 0);

  kill(worker, SIGKILL);
  while (waitpid(stopped.front(), nullptr, __WALL) > 0) continue;
  const auto all_answered = [&] {
    return std::ranges::all_of(results, [](const auto& result) {
      return result.wait_for(milliseconds(0)) == std::future_status::ready;
    });
  };
  if (!Eventually(all_answered)) rig::KillProcessesOf(data());
  for (std::future<int>& result : results) EXPECT_EQ(result.get(), 0);
}

TEST_F(Keeper, ANewWorkerUnmountsTheRestIfOneMountWentWithTheOld) {
  const VisibleMount mount(data());
  const ProcessWatch keeper(static_cast<pid_t>(mount.Count("keeper_pid")));
  const auto worker = static_cast<pid_t>(mount.Count("worker_pid"));
  ASSERT_EQ(kill(worker, SIGSTOP), 0);
  ASSERT_EQ(umount2(Folder(Slru::kMembers).c_str(), MNT_DETACH), 0);
  ASSERT_EQ(kill(worker, SIGKILL), 0);
  ASSERT_TRUE(keeper.WaitForExit(std::chrono::seconds(60)));
  EXPECT_TRUE(MountPoints().empty());
}

// Many systems refuse even root, so a plain file stands in for the kernel's.
TEST_F(Keeper, ItAsksToBeSparedByTheOomKiller) {
  const Path score = scratch_ / "score";
  WriteFile(score, "");
  const char* script =
      R"(mount --bind "$2" /proc/$$/oom_score_adj && exec "$0" mount --foreground -D "$1")";
  const rig::Process keeper({{"sh", "-c", script, rig::ClogfsBinary(), data(), score}},
                            scratch_ / "log");
  ASSERT_TRUE(Eventually([&] { return Clogfs({"status"}).exit_code == 0; }))
      << ReadFile(scratch_ / "log");
  EXPECT_EQ(ReadFile(score), "-1000");
  EXPECT_EQ(Clogfs({"unmount"}).exit_code, 0);
}

using KeeperWithServer = ClusterFixture;

TEST_F(KeeperWithServer, ANewWorkerGoesOnDeferringAndResting) {
  const VisibleMount mount(data(), {"--mode", "checkpoint"});
  cluster().Start();
  WriteFile(data() / "backup_label", "");  // As an exclusive backup leaves it.
  Replace(mount);
  EXPECT_EQ(mount.Status().at("deferring"), true);
  EXPECT_EQ(mount.Count("adoptions"), 0U);
  remove(data() / "backup_label");
  cluster().Stop();
  Replace(mount);
  EXPECT_EQ(mount.Status().at("resting"), true);
  remove_all(State());  // As a restore does.
  Replace(mount);
  EXPECT_FALSE(exists(State()));
}

TEST_F(KeeperWithServer, TheFirstWorkerAfterAServersExitCreatesNoFile) {
  const VisibleMount mount(data());
  cluster().Start();
  cluster().Stop();
  remove(Parts() / "daemon.log");
  Replace(mount);
  EXPECT_FALSE(exists(Parts() / "daemon.log"));
}

TEST_F(KeeperWithServer, AWorkerTakesOverWithoutItsLogAndWithProtectionOff) {
  VisibleMount mount(data(), {"--mode", "checkpoint"});
  cluster().Start();
  const Workload before(cluster(), "a");
  kill(static_cast<pid_t>(mount.Count("worker_pid")), SIGSTOP);
  remove_all(State());
  WriteFile(State(), "in the way");
  mount.KillWorker();
  mount.AwaitNewWorker();
  const Workload after(cluster(), "b");
  Replace(mount);

  EXPECT_EQ(mount.Status().at("protected"), false);
  EXPECT_EQ(mount.Status().at("deferring"), true);
  cluster().Connect().Query("checkpoint");
  EXPECT_GT(mount.Count("files_synced"), 0U) << "what the last worker owed";
  cluster().Kill();
  mount.Unmount();
  EXPECT_TRUE(before.HoldsOnceStarted(cluster()));
  after.Verify(cluster());
}

using KeeperOnEachVersion = VersionFixture;
CLOGFS_ON_EACH_VERSION(KeeperOnEachVersion);

TEST_P(KeeperOnEachVersion, AHundredKilledOrFrozenWorkersCostPgbenchNothing) {
  VisibleMount mount(data(), {"--hang-seconds", "1"});
  cluster().Start();
  const Workload workload(cluster(), "a");
  rig::Connection session = cluster().Connect();
  session.Query("create table done (n int); create table shared as select 1 as n");
  std::ofstream(scratch_ / "script.sql")
      << "with locked as (select n from shared for share) insert into done select n from locked;\n";

  int64_t transactions = 0;
  ReplaceDuring(mount, 100, 25, [&] {
    const rig::Launch pgbench =
        cluster().Tool("pgbench", {"-n", "-c", "4", "-t", "500", "-f", scratch_ / "script.sql"});
    auto load = std::async(std::launch::async, rig::RunOrThrow, pgbench);
    while (load.wait_for(milliseconds(20)) != std::future_status::ready)
      session.Query("checkpoint");
    EXPECT_TRUE(Mentions(load.get(), "2000/2000"));
    transactions += 2000;
  });
  EXPECT_GE(mount.Count("worker_restarts"), 100U);
  EXPECT_EQ(mount.Count("adoptions"), 0U);
  for (const char* level : {"ERROR", "FATAL:  could", "PANIC"}) {
    EXPECT_FALSE(Mentions(cluster().LogSinceLaunch(), level));
  }

  cluster().Kill();
  mount.Unmount();
  EXPECT_TRUE(workload.HoldsOnceStarted(cluster()));
  EXPECT_EQ(cluster().Connect().Number("select count(*) from done"), transactions);
}

}  // namespace
}  // namespace clogfs::test
