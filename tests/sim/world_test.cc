// The simulated world must be as harsh as it claims, or the other tests prove little.

#include <gtest/gtest.h>

#include <condition_variable>
#include <mutex>
#include <set>

#include "clogengine/base/problem.h"
#include "tests/sim/cluster.h"

namespace clogfs::sim {
namespace {

const Bytes kOldSector(kSectorBytes, 'o');
const Bytes kNewSector(kSectorBytes, 'n');

std::set<std::optional<Bytes>> OutcomesOfPowerCuts(const DiskImage& image, const char* path) {
  std::set<std::optional<Bytes>> outcomes;
  Random random(1);
  for (int cut = 0; cut < 500; ++cut) outcomes.insert(image.AfterPowerCut(random).ReadFile(path));
  return outcomes;
}

TEST(SimulatedDisk, KeepsAnyChoiceOfUnsyncedSectors) {
  Cluster cluster;
  cluster.PutFile("file", kOldSector + kOldSector);
  cluster.disk().OpenFile("file")->Write(0, kNewSector + kNewSector);
  const std::set<std::optional<Bytes>> expected = {kOldSector + kOldSector, kOldSector + kNewSector,
                                                   kNewSector + kOldSector,
                                                   kNewSector + kNewSector};
  EXPECT_EQ(OutcomesOfPowerCuts(cluster.image(), "file"), expected);
}

TEST(SimulatedDisk, KeepsANewFilesNameSizeAndDataSeparately) {
  Cluster cluster;
  cluster.disk().OpenDirectory(".")->Create("file", 0600)->Write(0, kNewSector);
  const std::set<std::optional<Bytes>> expected = {std::nullopt, "", Bytes(kSectorBytes, '\0'),
                                                   kNewSector};
  EXPECT_EQ(OutcomesOfPowerCuts(cluster.image(), "file"), expected);
}

TEST(SimulatedDisk, KeepsWhatWasSynced) {
  Cluster cluster;
  const std::unique_ptr<Directory> root = cluster.disk().OpenDirectory(".");
  const std::unique_ptr<File> file = root->Create("file", 0600);
  file->Write(0, kNewSector);
  SyncOrThrow(cluster.disk(), {{file.get()}, {root.get(), SyncTarget::Kind::kDirectory}}, "file");
  EXPECT_EQ(OutcomesOfPowerCuts(cluster.image(), "file"),
            std::set<std::optional<Bytes>>{kNewSector});
}

TEST(SimulatedDisk, LetsARetriedSyncSucceedWithTheDataGone) {
  int losses = 0;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Cluster cluster(EmptyCluster(), seed);
    cluster.PutFile("file", kOldSector);
    const std::unique_ptr<File> file = cluster.disk().OpenFile("file");
    file->Write(0, kNewSector);
    cluster.disk().Observe([](const Call& /*call*/) { return EIO; });
    EXPECT_THROW(SyncOrThrow(cluster.disk(), {{file.get()}}, "file"), std::system_error);
    cluster.disk().Observe(nullptr);
    SyncOrThrow(cluster.disk(), {{file.get()}}, "file");
    EXPECT_EQ(file->Read(0, kSectorBytes), kNewSector);
    if (cluster.image().OnlyDurable().ReadFile("file") == kOldSector) ++losses;
  }
  EXPECT_GT(losses, 0);
}

TEST(SimulatedCluster, HasTheRealStartGate) {
  Cluster cluster;
  cluster.PutFile(kControlFilePath,
                  ControlImage({.state = ClusterState::kShutDown, .next_xid = 700}));
  EXPECT_THROW(cluster.Mount(), Problem) << "pg_xact/0000 is missing";
  cluster.PutFile("pg_xact/0000", Bytes(kPageBytes, 'a'));
  EXPECT_NO_THROW(cluster.Mount());
}

std::string Interleaving(uint64_t seed) {
  std::string order;
  const auto task = [&](char name) {
    return [&order, name] {
      for (int turn = 0; turn < 20; ++turn, Yield()) order += name;
    };
  };
  RunTogether(seed, "a test", {task('a'), task('b'), task('c')});
  return order;
}

TEST(Scheduler, InterleavesTasksAsTheSeedSays) {
  EXPECT_EQ(Interleaving(1), Interleaving(1));
  EXPECT_NE(Interleaving(1), Interleaving(2));
}

TEST(Scheduler, RunsOtherTasksWhileOneWaitsForALock) {
  std::mutex mutex;
  int count = 0;
  const std::function<void()> task = [&] {
    for (int turn = 0; turn < 20; ++turn) {
      const std::lock_guard lock(mutex);
      const int seen = count;
      Yield();
      count = seen + 1;
    }
  };
  RunTogether(1, "a test", {task, task, task});
  EXPECT_EQ(count, 60);
}

TEST(SchedulerDeathTest, ReportsADeadlock) {
  const std::function<void()> wait_for_ever = [] {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable().wait(lock, [] { return false; });
  };
  EXPECT_DEATH(RunTogether(1, "a test", {wait_for_ever, wait_for_ever}), "deadlock in a test");
}

}  // namespace
}  // namespace clogfs::sim
