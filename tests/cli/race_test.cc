// Several clusters on one machine, and commands that race each other or a starting server.
//
// Who wins is left to chance, so each test allows every outcome that is safe and clearly told.
// --gtest_repeat makes a longer campaign of them.

#include <fmt/core.h>

#include <atomic>
#include <future>
#include <list>
#include <thread>

#include "tests/cli/invocation.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {
namespace {

using Offset = std::chrono::microseconds;

nlohmann::json StatusAt(const Path& data) {
  return nlohmann::json::parse(RunClogfs({"status", "--format", "json", "-D", data}).out);
}

class Racing : public ClusterFixture {
 protected:
  void TearDown() override {
    if (!IsSkipped()) {
      cluster().Kill();
      Clogfs({"unmount"});  // Those of `run` are not visible.
    }
    ClusterFixture::TearDown();
  }

  // Spread over the time that a mount takes on this machine, and closest around zero.
  std::vector<Offset> Offsets(int each_way) {
    const auto start = std::chrono::steady_clock::now();
    EXPECT_EQ(Clogfs({"mount"}).exit_code, 0);
    auto offset = std::chrono::duration_cast<Offset>(std::chrono::steady_clock::now() - start);
    EXPECT_EQ(Clogfs({"unmount"}).exit_code, 0);
    std::vector<Offset> offsets = {Offset(0)};
    for (int i = 0; i < each_way; ++i, offset = offset * 3 / 5) {
      offsets.insert(offsets.end(), {offset, -offset});
    }
    return offsets;
  }

  // Runs the command `offset` after `rival` is called, or before if that is negative.
  Outcome Race(const Words& command, Offset offset, const std::function<void()>& rival) {
    std::future<Outcome> outcome = std::async(std::launch::async, [&] {
      std::this_thread::sleep_for(offset);
      return Clogfs(command);
    });
    std::this_thread::sleep_for(-offset);
    rival();
    return outcome.get();
  }

  void ExpectToServe() {
    const Workload workload(cluster(), "a");
    cluster().Connect().Query("checkpoint");
    EXPECT_GT(StatusAt(data()).at("page_writes"), 0);
    cluster().Kill();
    EXPECT_TRUE(workload.HoldsOnceStarted(cluster()));
  }
};

TEST_F(Racing, OfTwoMountsExactlyOneWins) {
  for (const Offset offset : Offsets(6)) {
    Outcome other;
    Outcome one = Race({"mount"}, offset, [&] { other = Clogfs({"mount"}); });
    if (one.exit_code != 0) std::swap(one, other);
    EXPECT_EQ(one.exit_code, 0) << one.err;
    ExpectError(other, 1, "already mounted");
    ASSERT_EQ(MountPoints().size(), 1U);
    ASSERT_EQ(Clogfs({"unmount"}).exit_code, 0);
  }
}

TEST_F(Racing, AMountAndAnUnmountEndAsIfOneHadGoneFirst) {
  const std::vector<Offset> offsets = Offsets(8);
  for (const bool was_mounted : {false, true}) {
    for (const Offset offset : offsets) {
      Clogfs({was_mounted ? "mount" : "unmount"});
      Outcome unmount;
      const Outcome mount = Race({"mount"}, offset, [&] { unmount = Clogfs({"unmount"}); });
      if (!was_mounted || mount.exit_code == 0) {
        ASSERT_EQ(mount.exit_code, 0) << mount.err;
      } else {
        ExpectError(mount, 1, "already mounted");
      }
      ASSERT_TRUE(unmount.exit_code == 0 || (!was_mounted && unmount.exit_code == 3))
          << unmount.err;
      const bool mounted = was_mounted ? mount.exit_code == 0 : unmount.exit_code == 3;
      ASSERT_EQ(MountPoints().size(), mounted ? 1U : 0U);
      ASSERT_EQ(StatusAt(data()).at("mounted"), mounted);
    }
  }
  Clogfs({"mount"});
  cluster().Start();
  ExpectToServe();
}

TEST_F(Racing, OfARunAndAMountExactlyOneWins) {
  for (const Offset offset : Offsets(3)) {
    const Outcome mount = Race({"mount"}, offset, [&] {
      cluster().Launch({rig::ClogfsBinary(), "run", "-D", data(), "--"});
    });
    if (cluster().AwaitConnections()) {
      ExpectError(mount, 1, "already mounted");
      EXPECT_TRUE(MountPoints().empty());
      EXPECT_EQ(StatusAt(data()).at("server_bypassing"), false);
      cluster().Stop();
    } else {
      EXPECT_EQ(mount.exit_code, 0) << mount.err;
      EXPECT_TRUE(Mentions(cluster().LogSinceLaunch(), "already mounted"));
      EXPECT_EQ(MountPoints().size(), 1U);
    }
    Clogfs({"unmount"});
  }
}

TEST_F(Racing, AStartingServerIsServedWhollyOrNotAtAll) {
  cluster().Start();
  cluster().Connect().Query("create table rounds (n int)");
  cluster().Stop();
  int rounds = 0;
  for (const Offset offset : Offsets(8)) {
    SCOPED_TRACE(fmt::format("mounting {} us after the server's launch", offset.count()));
    const Outcome mount =
        Race({"mount", "--mode", "checkpoint"}, offset, [&] { cluster().Launch(); });
    if (!cluster().AwaitConnections()) {
      // It met the mounts just as they were being taken back.
      ASSERT_NE(mount.exit_code, 0) << cluster().LogTail();
      cluster().Start();
    }
    cluster().Connect().Query(fmt::format("insert into rounds values ({})", ++rounds));
    cluster().Connect().Query("checkpoint");

    const nlohmann::json status = StatusAt(data());
    if (mount.exit_code == 0) {
      ASSERT_EQ(status.at("server_bypassing"), false);
      EXPECT_TRUE(Eventually([&] { return StatusAt(data()).at("protected") == true; }));
      EXPECT_GT(status.at("control_writes"), 0);
      EXPECT_GT(status.at("fsyncs_deferred"), 0);
    } else {
      ExpectError(mount, 1, "A server ");
      EXPECT_EQ(status.at("mounted"), false);
      EXPECT_TRUE(MountPoints().empty());
    }
    cluster().Stop();
    Clogfs({"unmount"});
  }
  // No row has been read yet, so none has hint bits, and a page that was rolled back would show.
  const VisibleMount mount(data());
  cluster().Start();
  EXPECT_EQ(cluster().Connect().Number("select count(*) from rounds"), rounds);
  cluster().Stop();
}

// A server under load, on mounts of its own.
class BusyCluster {
 public:
  BusyCluster(const rig::Cluster& original, const Path& home, bool standing)
      : cluster(original.postgres(), home) {
    cluster.InitializeAsCopyOf(original);
    Words start = {rig::ClogfsBinary(), standing ? "mount" : "run", "--mode", "checkpoint", "-D",
                   cluster.data()};
    if (standing) rig::RunOrThrow({start});
    start.push_back("--");
    cluster.Launch(standing ? Words() : start);
    EXPECT_TRUE(cluster.AwaitConnections()) << cluster.LogTail();
    workload.emplace(cluster, "a");
    load_ = std::async(std::launch::async, [this] {
      for (rig::Connection session = cluster.Connect(); !stopping_; ++checkpoints_) {
        BurnXids(session, 100);
        session.Query("checkpoint");
      }
    });
  }
  ~BusyCluster() {
    stopping_ = true;
    if (load_.valid()) load_.wait();
    cluster.Kill();
    RunClogfs({"unmount", "-D", cluster.data()});
  }

  bool MakesProgress() {
    const int wanted = checkpoints_ + 2;
    return Eventually([&] { return checkpoints_ >= wanted; });
  }
  // Throws what the load met.
  void StopLoad() {
    stopping_ = true;
    load_.get();
  }

  rig::Cluster cluster;
  std::optional<Workload> workload;

 private:
  std::atomic<bool> stopping_ = false;
  std::atomic<int> checkpoints_ = 0;
  std::future<void> load_;
};

TEST_F(Racing, FourBusyClustersLeaveEachOtherAlone) {
  // Each path begins with the one before it.
  std::list<BusyCluster> all;
  for (const char* home : {"c", "c1", "c11", "c111"}) {
    all.emplace_back(cluster(), scratch_ / home, all.size() % 2 == 0);
  }
  for (auto leaving = all.begin(); leaving != all.end(); ++leaving) {
    for (auto staying = leaving; staying != all.end(); ++staying) {
      const nlohmann::json before = StatusAt(staying->cluster.data());
      ASSERT_TRUE(staying->MakesProgress());
      const nlohmann::json status = StatusAt(staying->cluster.data());
      EXPECT_EQ(status.at("data_directory"), staying->cluster.data().native());
      EXPECT_EQ(status.at("server_pid"), staying->cluster.Pid());
      EXPECT_EQ(status.at("protected"), true);
      EXPECT_EQ(status.at("worker_restarts"), 0);
      EXPECT_GT(status.at("fsyncs_deferred"), before.at("fsyncs_deferred"));
    }
    EXPECT_EQ(RunClogfs({"unmount", "-D", leaving->cluster.data()}).exit_code, 0);
    EXPECT_TRUE(leaving->MakesProgress());
    leaving->StopLoad();
  }
  EXPECT_TRUE(MountPoints().empty());
  for (BusyCluster& each : all) {
    each.cluster.Kill();
    EXPECT_TRUE(each.workload->HoldsOnceStarted(each.cluster));
  }
}

}  // namespace
}  // namespace clogfs::test
