// A kill or a power cut while a mount heals, or moves the state from where clogfs 0.1.0 kept it.

#include <gtest/gtest.h>

#include "clogengine/state/trash.h"
#include "tests/sim/cluster.h"

namespace clogfs::sim {
namespace {

const Bytes kOldPage(kPageBytes, 'a');
const Bytes kWithAHole = Bytes(kSectorBytes, '\0') + kOldPage.substr(kSectorBytes);
constexpr const char* kOldSegment = "pg_xact/0000";

void MoveToOldPlaces(Cluster& cluster) {
  const std::unique_ptr<Directory> global = cluster.disk().OpenDirectory("global");
  const auto move_all = [&](const std::string& from, const std::string& to) {
    for (const DirectoryEntry& entry : global->List(from)) {
      const size_t prefix = entry.name.starts_with(kFolderPrefix) ? kFolderPrefix.size() : 0;
      if (from == to && prefix == 0) continue;
      global->Rename(from + "/" + entry.name, to + "/" + entry.name.substr(prefix));
    }
  };
  move_all(PathOf(StatePart::kTrash), PathOf(StatePart::kTrash));
  move_all(kPartsFolder, kStateFolder);
  global->RemoveDirectory(kPartsFolder);
  cluster.image().SyncEverything();
}

// With an old catalog and a displaced segment in its trash.
DiskImage StateOfTheFirstRelease() {
  Cluster cluster;
  cluster.PutFile(kOldSegment, kOldPage);
  cluster.PutFile(kControlFilePath, ControlImage({.state = ClusterState::kShutDown,
                                                  .next_xid = EntriesPerPage(Slru::kXact)}));
  for (int adoption = 0; adoption < 2; ++adoption) {
    if (adoption > 0) cluster.Remove("global/" + PathOf(StatePart::kMarker));
    cluster.Mount();
    EXPECT_TRUE(cluster.Scrub());
    cluster.Unmount();
  }
  cluster.Damage(kOldSegment, 9);
  cluster.Mount();
  EXPECT_TRUE(cluster.Scrub());
  cluster.Unmount();
  MoveToOldPlaces(cluster);
  return cluster.image();
}

// The disks that a kill or a power cut can leave at each step of a mount.
std::vector<DiskImage> InterruptedMounts(const DiskImage& image) {
  Cluster cluster(image);
  Random random(1);
  std::vector<DiskImage> images;
  cluster.disk().Observe([&](const Call& call) {
    if (call.kind == Call::Kind::kRead) return 0;
    images.push_back(cluster.image());
    for (int cut = 0; cut < 8; ++cut) images.push_back(cluster.image().AfterPowerCut(random));
    return 0;
  });
  cluster.Mount();
  cluster.disk().Observe(nullptr);
  return images;
}

// The copy has only found this page, so it gives way to any other that could be right.
TEST(HealingThatIsInterrupted, IsFinishedByTheNextMount) {
  for (const std::optional<Bytes>& damaged : std::vector<std::optional<Bytes>>{
           std::nullopt, "", kOldPage.substr(0, 1024), Bytes(kPageBytes, '\0'), kWithAHole}) {
    Cluster before(StateOfTheFirstRelease());
    damaged ? before.PutFile(kOldSegment, *damaged) : before.Remove(kOldSegment);
    for (const DiskImage& image : InterruptedMounts(before.image())) {
      Cluster cluster(image);
      cluster.Mount();
      ASSERT_TRUE(cluster.image().ReadFile(kOldSegment) == kOldPage);
    }
  }
}

TEST(Migration, KeepsTheCopyAndTheTrashWhereverItIsInterrupted) {
  const std::vector<DiskImage> images = InterruptedMounts(StateOfTheFirstRelease());
  ASSERT_GT(images.size(), 100U);
  for (const DiskImage& image : images) {
    Cluster cluster(image);
    cluster.Remove(kOldSegment);
    ASSERT_EQ(cluster.Mount().counters().adoptions, 0);
    ASSERT_TRUE(cluster.image().ReadFile(kOldSegment) == kOldPage);
    const std::unique_ptr<Directory> global = cluster.disk().OpenDirectory("global");
    ASSERT_EQ(global->List(kStateFolder).size(), 1U);
    const std::vector<TrashEntry> trash = ListTrash(*global, kSimVersion);
    ASSERT_GE(trash.size(), 2U);
    ASSERT_EQ(trash.back().kind, TrashEntry::Kind::kCatalog);
    ASSERT_EQ(trash.back().path,
              PathOf(StatePart::kTrash) + "/" + std::string(kFolderPrefix) + trash.back().name);
  }
}

TEST(Migration, ThatFailsLeavesAStateThatWorks) {
  const DiskImage image = StateOfTheFirstRelease();
  for (int failing = 0; failing < 7; ++failing) {
    Cluster cluster(image);
    cluster.Remove(kOldSegment);
    int changes = 0;
    cluster.disk().Observe([&](const Call& call) {
      return call.kind == Call::Kind::kChange && changes++ == failing ? ENOSPC : 0;
    });
    EXPECT_EQ(cluster.Mount().counters().adoptions, 0);
    EXPECT_TRUE(cluster.image().ReadFile(kOldSegment) == kOldPage);
    cluster.disk().Observe(nullptr);
  }
}

TEST(Migration, LeavesAVoidStateVoidWhereverItIsInterrupted) {
  Cluster voided(StateOfTheFirstRelease());
  voided.Remove(std::string(kStatePath) + "/valid");
  voided.PutFile(kOldSegment, kWithAHole);
  for (const DiskImage& image : InterruptedMounts(voided.image())) {
    Cluster cluster(image);
    cluster.Mount();
    ASSERT_TRUE(cluster.image().ReadFile(kOldSegment) == kWithAHole);
  }
}

}  // namespace
}  // namespace clogfs::sim
