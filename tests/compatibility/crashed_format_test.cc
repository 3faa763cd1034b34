// The two state folders that README.md describes as left by a crash, under today's program.

#include <fmt/core.h>

#include "clogengine/state/state_folder.h"
#include "iosched/linux_disk.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

constexpr const char* kWithoutProvenance = "format-1-crashed.tar.xz";
constexpr const char* kWithProvenance = "format-1-provenance.tar.xz";

class CrashedState : public testing::TestWithParam<const char*> {
 protected:
  CrashedState() {
    rig::MakeClusterFolder(data_);
    const Path archive = Path(CLOGFS_SOURCE_DIR "/tests/compatibility") / GetParam();
    rig::RunOrThrow({{"tar", "-C", data_, "-xf", archive}});
    const rig::User user = rig::ClusterUser();
    rig::RunOrThrow({{"chown", "-R", fmt::format("{}:{}", user.uid, user.gid), data_}});
    right_ = ReadFile(segment_);
  }

  // The archive has no tables, so a shell reads pg_control in the server's place.
  void StartAndStopAServer() const {
    const char* script =
        "echo $$ > postmaster.pid; read -r x < global/pg_control; rm postmaster.pid";
    rig::RunOrThrow({{"sh", "-c", script}, rig::ClusterUser(), {}, data_});
  }

  // As it was before the two commits: XID 725 was prepared, and 726 had not begun.
  Bytes AtTheCheckpoint() const {
    Bytes page = right_.substr(0, 725 / 4) + '\1';
    page.resize(kPageBytes);
    return page;
  }

  const ScratchFolder scratch_{SandboxFolder()};
  const Path data_ = scratch_ / "data";
  const Path segment_ = data_ / "pg_xact/0000";
  Bytes right_;
};

TEST_P(CrashedState, HealsADeletedSegmentAndOneThatLostItsLastWrites) {
  for (const bool deleted : {false, true}) {
    deleted ? static_cast<void>(remove(segment_)) : WriteFile(segment_, AtTheCheckpoint());
    VisibleMount mount(data_);
    StartAndStopAServer();
    EXPECT_EQ(mount.Count("adoptions"), 0U) << mount.said();
    mount.Unmount();
    EXPECT_TRUE(ReadFile(segment_) == right_) << deleted;
  }
}

TEST_P(CrashedState, GivesWayToASnapshotWhoseWalEndsSooner) {
  const Path wal = data_ / "pg_wal/000000010000000000000006";
  const ControlFile control = *ParseControlFile(ReadFile(data_ / "global/pg_control"), {1500});
  // The checkpoint's record has 114 bytes.
  const uint64_t end = control.checkpoint % kMiB + 120;
  WriteAt(wal, end, Bytes(kMiB - end, '\0'));
  WriteFile(segment_, AtTheCheckpoint());

  VisibleMount mount(data_);
  StartAndStopAServer();
  EXPECT_EQ(mount.Count("adoptions"), 1U);
  mount.Unmount();
  EXPECT_TRUE(ReadFile(segment_) == AtTheCheckpoint());
}

TEST_P(CrashedState, SaysWhatWasFoundAndWhatEndedLateOrElseDoubtsItAll) {
  const EngineSettings settings;
  const std::unique_ptr<Disk> disk = MakePoolDisk();
  const StateFolder state(OpenLinuxDirectory(data_ / "global"), *disk, RocksDbOpener(data_),
                          settings);
  const Provenance provenance =
      state.Open(StoreAccess::kRead)->Summary({Slru::kXact, 0})->provenance;
  const bool says = GetParam() == std::string_view(kWithProvenance);
  EXPECT_TRUE(provenance.IsFound(0, 2 * 723));
  EXPECT_EQ(provenance.IsFound(0, 2 * 724), !says);
  EXPECT_EQ(provenance.late && provenance.late->Contains(725), says);
}

INSTANTIATE_TEST_SUITE_P(, CrashedState, testing::Values(kWithoutProvenance, kWithProvenance));

}  // namespace
}  // namespace clogfs::test
