// What each path costs the worker in system calls, and what goes on while one of them is held up.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <sstream>

#include "lab/stand_in.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using lab::SlruCalls;
using CallCounts = std::map<std::string, uint64_t>;

class SystemCalls : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  void MountIn(const char* mode) {
    for (const char* name : {"0001", "0002"}) {
      WriteFile(Xact() / name, Bytes(kSegmentBytes, '\x55'));
      rig::GiveToClusterUser(Xact() / name);
    }
    mount_.emplace(data(), std::vector<std::string>{"--mode", mode});
    ASSERT_TRUE(BecomesProtected(*mount_));
  }

  // Follows the threads that answer requests, and not those of the background.
  void Trace(const std::string& expression) {
    rig::Launch strace{{"strace", "-o", scratch_ / "calls", "-e", expression}};
    std::vector<Path> threads;
    for (const auto& thread : std::filesystem::directory_iterator(
             fmt::format("/proc/{}/task", mount_->Count("worker_pid")))) {
      const std::string name = ReadFile(thread.path() / "comm");
      if (name != "directory\n" && name != "fsyncs\n") continue;
      strace.command.insert(strace.command.end(), {"-p", thread.path().filename()});
      threads.push_back(thread.path());
    }
    strace_.emplace(strace, scratch_ / "strace.log");
    ASSERT_TRUE(Eventually([&] {
      return !strace_->Running() || std::ranges::none_of(threads, [](const Path& thread) {
        return ReadFile(thread / "status").find("TracerPid:\t0") != std::string::npos;
      });
    }));
    ASSERT_TRUE(strace_->Running()) << ReadFile(scratch_ / "strace.log");
  }

  void EndTrace() {
    strace_->Signal(SIGINT);
    strace_->Wait();
  }

  void AsServer(size_t backends, const std::function<void(size_t, SlruCalls&)>& work) {
    lab::RunBackends(data(), backends, [&](size_t backend) {
      SlruCalls slru(Xact());
      work(backend, slru);
      return lab::Samples();
    });
  }

  // For one `action`, leaving out what happens only now and then, and waits for locks.
  CallCounts CostOf(const std::function<void(SlruCalls&)>& action) {
    constexpr uint64_t kTimes = 100;
    Trace("trace=!futex,clock_gettime");
    AsServer(1, [&](size_t /*backend*/, SlruCalls& slru) {
      for (uint64_t i = 0; i < 2 * kTimes + 1; ++i) {
        // The first half lets the daemon settle. This request marks its end.
        if (struct statvfs space{}; i == kTimes) statvfs(Xact().c_str(), &space);
        action(slru);
      }
    });
    EndTrace();
    const std::string calls = ReadFile(scratch_ / "calls");
    std::istringstream lines(calls.substr(calls.rfind("fstatfs(")));
    CallCounts counts;
    for (std::string thread, call, rest; lines >> thread >> call && std::getline(lines, rest);) {
      if (call != "<...") ++counts[call.substr(0, call.find('('))];
    }
    for (auto& [call, count] : counts) count = (count + kTimes / 2) / kTimes;
    std::erase_if(counts, [](const auto& entry) { return entry.second == 0; });
    return counts;
  }

  // Backend 0 does `slow`, whose `call` is held up in the worker. Backend 1 then does `meanwhile`.
  void ExpectToGoOn(const std::string& call, const std::function<void(SlruCalls&)>& slow,
                    const std::function<void(SlruCalls&)>& meanwhile) {
    Trace(fmt::format("inject={}:delay_enter=100s", call));
    rig::Process server([&] {
      AsServer(2, [&](size_t backend, SlruCalls& slru) {
        if (backend == 1) Eventually([] { return exists(Path("held")); });
        backend == 0 ? slow(slru) : meanwhile(slru);
        WriteFile(backend == 0 ? "slow-done" : "went-on", "");
      });
    });
    EXPECT_TRUE(Eventually(
        [&] { return ReadFile(scratch_ / "calls").find(" " + call + "(") != std::string::npos; }));
    WriteFile(data() / "held", "");
    EXPECT_TRUE(Eventually([&] { return exists(data() / "went-on"); }, std::chrono::seconds(30)));
    EXPECT_FALSE(exists(data() / "slow-done"));
    EndTrace();
    EXPECT_EQ(server.Wait(), 0);
  }

  uint64_t FilesSyncedBy(const std::function<void(SlruCalls&)>& work) {
    AsServer(1, [](size_t /*backend*/, SlruCalls& slru) { slru.FsyncDirectory(); });
    const uint64_t before = mount_->Count("files_synced");
    // With no chance to exit, after which the daemon would run a barrier of its own.
    rig::Process server([&] {
      AsServer(1, [&](size_t /*backend*/, SlruCalls& slru) {
        work(slru);
        WriteFile("done", "");
        Eventually([] { return !exists(Path("done")); });
      });
    });
    EXPECT_TRUE(Eventually([&] { return exists(data() / "done"); }));
    const uint64_t synced = mount_->Count("files_synced") - before;
    remove(data() / "done");
    EXPECT_EQ(server.Wait(), 0);
    return synced;
  }

  std::optional<VisibleMount> mount_;
  std::optional<rig::Process> strace_;
};

constexpr uint64_t kPageIn0001 = kPagesPerSegment;

TEST_F(SystemCalls, OfAnEviction) {
  MountIn("checkpoint");
  EXPECT_EQ(CostOf([](SlruCalls& slru) { slru.WritePage(kPageIn0001, true); }),
            (CallCounts{{"read", 2}, {"writev", 2}, {"poll", 2}, {"statx", 1}, {"pwrite64", 2}}));
}

TEST_F(SystemCalls, OfAnEvictionWhoseFsyncIsNotDeferred) {
  MountIn("strict");
  const CallCounts counts = CostOf([](SlruCalls& slru) { slru.WritePage(kPageIn0001, true); });
  EXPECT_EQ(counts, (CallCounts{{"read", 5},
                                {"writev", 2},
                                {"poll", 4},
                                {"statx", 1},
                                {"pwrite64", 3},
                                {"fdatasync", 1}}));
}

TEST_F(SystemCalls, OfAnFsyncWithNothingToDo) {
  MountIn("strict");
  EXPECT_EQ(CostOf([](SlruCalls& slru) { slru.FsyncSegment(1); }),
            (CallCounts{{"read", 2}, {"writev", 1}, {"poll", 1}}));
}

TEST_F(SystemCalls, OfABarrier) {
  MountIn("checkpoint");
  CallCounts counts = CostOf([](SlruCalls& slru) {
    slru.WritePage(kPageIn0001, false);
    slru.FsyncDirectory();
  });
  CallCounts expected = {{"read", 7},  {"writev", 4},   {"poll", 5},
                         {"statx", 1}, {"pwrite64", 4}, {"sync_file_range", 4}};
  if (mount_->Status().at("sync_method") == "io_uring") {
    expected["io_uring_enter"] = 1;
  } else {
    counts.erase("fsync");  // Which of the pool's threads takes which file varies.
  }
  EXPECT_EQ(counts, expected);
}

TEST_F(SystemCalls, OfACachedRead) {
  MountIn("checkpoint");
  EXPECT_EQ(CostOf([](SlruCalls& slru) { slru.ReadPage(kPageIn0001); }), CallCounts());
}

// Making a segment takes the kernel's lock on the directory, as every eviction does before 6.12.
TEST_F(SystemCalls, ASegmentIsMadeWhileTheServerWaitsForItsDirectorysFsync) {
  MountIn("checkpoint");
  ExpectToGoOn(
      "sync_file_range",
      [](SlruCalls& slru) {
        slru.WritePage(kPageIn0001, false);
        slru.FsyncDirectory();
      },
      [](SlruCalls& slru) { slru.WritePage(3 * kPagesPerSegment, true); });
}

TEST_F(SystemCalls, APageIsWrittenWhileAnotherSegmentIsRemoved) {
  MountIn("checkpoint");
  ExpectToGoOn(
      "unlinkat",
      [](SlruCalls& slru) {
        // Afterwards the kernel's lock on the directory would hold up the lookup.
        slru.ReadPage(kPageIn0001);
        slru.RemoveSegment(2);
      },
      [&](SlruCalls& /*slru*/) {
        const Descriptor file = OpenFile(Xact() / "0001", O_RDWR);
        Checked(pwrite(file.get(), Bytes(kPageBytes, 'U').data(), kPageBytes, 0), "write");
      });
}

TEST_F(SystemCalls, ADirectorysFsyncCoversWhatTheServerWroteBeforeOpeningIt) {
  MountIn("checkpoint");
  EXPECT_EQ(FilesSyncedBy([](SlruCalls& slru) {
              slru.WritePage(kPageIn0001, true);
              slru.FsyncDirectory();
            }),
            1U);
}

TEST_F(SystemCalls, ADirectorysFsyncCoversWhatItsCallerWroteSinceOpeningIt) {
  MountIn("checkpoint");
  EXPECT_EQ(FilesSyncedBy([&](SlruCalls& slru) {
              const Descriptor folder = OpenFile(Xact(), O_RDONLY);
              slru.WritePage(kPageIn0001, true);
              Checked(fsync(folder.get()), "sync");
            }),
            1U);
}

TEST_F(SystemCalls, ListingADirectorySyncsNothing) {
  MountIn("checkpoint");
  EXPECT_EQ(FilesSyncedBy([](SlruCalls& slru) {
              slru.WritePage(kPageIn0001, true);
              slru.ListSegments();
            }),
            0U);
}

}  // namespace
}  // namespace clogfs::test
