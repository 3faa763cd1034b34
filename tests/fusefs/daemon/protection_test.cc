// When clogfs heals, when it must not, and how it does without its state.

#include <fcntl.h>
#include <unistd.h>

#include "tests/cluster_fixture.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {
namespace {

// Starts with a segment that an earlier mount recorded.
class Remount : public ClusterFixture {
 protected:
  void SetUp() override {
    ClusterFixture::SetUp();
    if (IsSkipped() || HasFailure()) return;
    const VisibleMount mount(data());
    EXPECT_TRUE(Mentions(mount.said(), "there was no state"));
    WriteFile(Segment(), recorded_);
    WriteFile(Xact() / "0002", recorded_);
    ASSERT_TRUE(BecomesProtected(mount));
  }

  Path Segment() const { return Xact() / "0001"; }

  void ExpectHealing(uint64_t pages, const std::vector<Bytes>& displaced) {
    VisibleMount mount(data());
    EXPECT_TRUE(ReadFile(Segment()) == recorded_);
    EXPECT_EQ(mount.Count("pages_healed"), pages);
    EXPECT_EQ(mount.Count("adoptions"), 0U);
    mount.Unmount();
    EXPECT_TRUE(ReadFile(Segment()) == recorded_);
    EXPECT_TRUE(Trashed("displaced") == displaced);
  }

  // Changes a recorded segment and removes another, and expects the next mount to leave it so.
  void ExpectAdoption(const std::string& reason) {
    FlipBit(Segment(), 9000);
    ASSERT_TRUE(remove(Xact() / "0002"));
    const Listing found = ListTree(Xact());
    VisibleMount mount(data());
    EXPECT_TRUE(Mentions(mount.said(), reason));
    EXPECT_TRUE(BecomesProtected(mount));
    EXPECT_EQ(Differences(found, ListTree(Xact())), "");
    EXPECT_EQ(mount.Count("adoptions"), 1U);
    mount.Unmount();
    EXPECT_EQ(Differences(found, ListTree(Xact())), "");
  }

  const Bytes recorded_ = Noise(3 * kPageBytes, 1);
};

TEST_F(Remount, ADeletedSegmentComesBack) {
  remove(Segment());
  ExpectHealing(3, {});
}

TEST_F(Remount, AShortenedSegmentComesBack) {
  resize_file(Segment(), kPageBytes + 100);
  ExpectHealing(2, {ReadFile(Segment())});
}

TEST_F(Remount, InAHugeDirectoryAMissingSegmentComesBackAtOnceAndAShortOneWhenItIsUsed) {
  const auto segment = [&](uint32_t number) {
    return Folder(Slru::kCommitTs) / SegmentName({Slru::kCommitTs, number});
  };
  for (uint32_t number = 0; number <= 4096; ++number) {
    WriteFile(segment(number), "recorded");
    rig::GiveToClusterUser(segment(number));
  }
  ASSERT_TRUE(BecomesProtected(VisibleMount(data(), {"--scrub-mib-per-second", "1024"})));
  ASSERT_TRUE(remove(segment(4095)));
  resize_file(segment(4096), 3);

  const VisibleMount mount(data(), {"--scrub-mib-per-second", "1"});
  EXPECT_TRUE(Mentions(mount.said(), "restored the missing segment \"pg_commit_ts/0FFF\""));
  EXPECT_FALSE(Mentions(mount.said(), "healed"));
  EXPECT_EQ(ReadFile(segment(4096)), "recorded");
}

TEST_F(Remount, AFlippedBitIsHealedAndTheDamagedBytesAreKept) {
  FlipBit(Segment(), 9000);
  ExpectHealing(1, {ReadFile(Segment())});
}

TEST_F(Remount, TheCatalogHealsAsTheLogDoes) {
  VisibleMount(data()).Unmount();  // Recovery moves the log's records to the catalog.
  FlipBit(Segment(), 9000);
  ExpectHealing(1, {ReadFile(Segment())});
}

TEST_F(Remount, TheScrubberHealsWhatNobodyReads) {
  FlipBit(Segment(), 0);
  const VisibleMount mount(data());
  EXPECT_TRUE(Eventually([&] { return mount.Count("pages_healed") == 1; }));
}

TEST_F(Remount, DamageBeneathALiveMountIsNeverServed) {
  VisibleMount(data())
      .Unmount();  // Pages that are still in the log would be served from the cache.
  const Descriptor native = OpenFile(Segment(), O_RDWR);
  const VisibleMount mount(data());
  ASSERT_TRUE(Eventually([&] { return mount.Count("scrub_passes") == 1; }));
  FlipBit(native.ProcPath(), 9000);
  EXPECT_TRUE(ReadFile(Segment()) == recorded_);
}

TEST_F(Remount, BytesWithNoRecordStayAsFound) {
  WriteAt(Segment(), recorded_.size(), "beyond the record");
  FlipBit(Segment(), 0);
  VisibleMount mount(data());
  EXPECT_TRUE(ReadFile(Segment()) == recorded_ + "beyond the record");
}

TEST_F(Remount, ABackupLabelMakesItAdopt) {
  WriteFile(data() / "backup_label", "");
  ExpectAdoption("backup_label");
}

TEST_F(Remount, AnyChangeToPgControlMakesItAdopt) {
  FlipBit(Control(), 8000);  // Beyond what the CRC covers.
  ExpectAdoption("pg_control is not the one");
  EXPECT_TRUE(Mentions(NamesIn(Parts() / "pgsql_tmp.trash").at(0), "catalog"));
}

TEST_F(Remount, VoidStateMakesItAdopt) {
  remove(Parts() / "valid");
  ExpectAdoption("the copy was no longer trusted");
}

TEST_F(Remount, WithAnUnreadableCatalogTheLogStillHeals) {
  WriteFile(Parts() / "pgsql_tmp.catalog/CURRENT", "nonsense");
  FlipBit(Segment(), 9000);
  ASSERT_TRUE(remove(Xact() / "0000"));
  const VisibleMount mount(data());
  EXPECT_TRUE(Mentions(mount.said(), "the state could not be read"));
  EXPECT_TRUE(ReadFile(Segment()) == recorded_);
  EXPECT_EQ(mount.Count("pages_healed"), 2U);
}

TEST_F(Remount, AMissingLogCostsNothingWhileTheFilesAreSound) {
  remove(Parts() / "intent-log");
  EXPECT_TRUE(Mentions(VisibleMount(data()).said(), "the state could not be read"));
}

// The catalog's page may be an old one, so it proves the damage and cannot mend it.
TEST_F(Remount, WithNoLogAndNoListOfTablesTheCatalogStillTellsOfDamage) {
  VisibleMount(data()).Unmount();
  remove(Parts() / "intent-log");
  remove(Parts() / "pgsql_tmp.catalog/CURRENT");
  FlipBit(Xact() / "0000", 20);
  const Listing found = ListTree(Xact());
  for (int attempt = 0; attempt < 2; ++attempt) {
    const Outcome refused = Clogfs({"mount", "--visible"});
    EXPECT_EQ(refused.exit_code, 1);
    EXPECT_TRUE(Mentions(refused.err, Xact().filename() / "0000"));
  }
  EXPECT_EQ(Clogfs({"check"}).exit_code, 1);
  EXPECT_EQ(Differences(found, ListTree(Xact())), "");
  EXPECT_EQ(VisibleMount(data(), {"--allow-damage"}).Count("pages_damaged"), 1U);
}

TEST_F(Remount, ADirectoryThatIsGoneComesBackWithItsSegments) {
  const Listing before = ListTree(Xact());
  remove_all(Xact());
  remove_all(data() / "pg_multixact");
  VisibleMount(data()).Unmount();
  EXPECT_EQ(Differences(before, ListTree(Xact())), "");
  EXPECT_EQ(Clogfs({"check"}).exit_code, 0);
}

TEST_F(Remount, DeletedStateMakesItAdopt) {
  remove_all(State());
  ExpectAdoption("there was no state");
}

using LiveServer = ClusterFixture;

// The daemon's own table of mounts shows nothing of this.
TEST_F(LiveServer, OneThatLostAMountInItsOwnNamespaceIsNotHealedBackwards) {
  const VisibleMount mount(data());
  ASSERT_TRUE(BecomesProtected(mount));
  const rig::User owner = rig::ClusterUser();
  const char* script = "echo $$ > postmaster.pid && cat global/pg_control && exec sleep 600";
  const rig::Process server({{"unshare", "--mount", "--setgid", std::to_string(owner.gid),
                              "--setuid", std::to_string(owner.uid), "sh", "-c", script},
                             {},
                             {},
                             data()},
                            scratch_ / "log");
  ASSERT_TRUE(Eventually([&] { return !ReadFile(scratch_ / "log").empty(); }));
  const std::string pid = std::to_string(server.pid());
  rig::RunOrThrow({{"nsenter", "--mount", "--target", pid, "umount", "--lazy", Xact()}});

  const Path native = Path("/proc") / pid / "cwd" / Xact().filename() / "0000";
  FlipBit(native, 100);
  const Bytes written = ReadFile(native);
  EXPECT_TRUE(Eventually([&] { return mount.Status().at("protected") == false; }));
  EXPECT_TRUE(ReadFile(native) == written);
  EXPECT_EQ(mount.Count("adoptions"), 1U);
}

TEST_F(LiveServer, OthersMayNotRemoveRenameOrTruncateARecordedSegment) {
  const VisibleMount mount(data());
  cluster().Start();
  ASSERT_TRUE(BecomesProtected(mount));
  const Path segment = Xact() / "0000";
  const Path other = Xact() / "other";
  WriteFile(other, "no segment");
  const Listing before = ListTree(Xact());

  EXPECT_EQ(ErrnoOf(unlink(segment.c_str())), EPERM);
  EXPECT_EQ(ErrnoOf(truncate(segment.c_str(), 0)), EPERM);
  EXPECT_EQ(ErrnoOf(open(segment.c_str(), O_WRONLY | O_TRUNC)), EPERM);
  EXPECT_EQ(ErrnoOf(rename(segment.c_str(), other.c_str())), EPERM);
  EXPECT_EQ(ErrnoOf(rename(other.c_str(), segment.c_str())), EPERM);
  EXPECT_EQ(Differences(before, ListTree(Xact())), "");
  EXPECT_EQ(ErrnoOf(unlink(other.c_str())), 0);

  cluster().Stop();
  EXPECT_EQ(ErrnoOf(unlink(segment.c_str())), 0);
}

TEST_F(LiveServer, OthersMayNotWriteZerosOverRecordedEntries) {
  const VisibleMount mount(data());
  cluster().Start();
  ASSERT_TRUE(BecomesProtected(mount));
  const Path segment = Xact() / "0000";
  const Bytes before = ReadFile(segment);
  const auto zero = [&](size_t size, off_t offset) {
    const Descriptor file(open(segment.c_str(), O_WRONLY));
    return ErrnoOf(pwrite(file.get(), Bytes(size, '\0').data(), size, offset));
  };

  EXPECT_EQ(zero(kPageBytes, 0), EPERM);
  EXPECT_EQ(zero(kSegmentBytes, 0), EPERM);
  EXPECT_EQ(zero(1, 10), EPERM);
  EXPECT_EQ(zero(512, 4096), 0) << "there are no entries here";
  EXPECT_TRUE(Eventually([&] { return ReadFile(segment) == before; })) << "the zeros stay cached";
  EXPECT_EQ(zero(kPageBytes, kPageBytes), 0) << "this only adds a page";

  cluster().Stop();
  EXPECT_EQ(zero(kPageBytes, 0), 0);
}

TEST_F(LiveServer, WhatOthersOverwriteGoesToTheTrash) {
  const VisibleMount mount(data());
  cluster().Start();
  const Bytes before = ReadFile(Xact() / "0000");
  WriteAt(Xact() / "0000", 8000, "overwritten");
  EXPECT_TRUE(Trashed("0000") == std::vector{before});
  cluster().Stop();
}

TEST_F(LiveServer, ItCarriesOnWhenTheStateIsDeletedAndProtectionResumes) {
  VisibleMount mount(data());
  cluster().Start();
  const Workload before(cluster(), "a");
  rename(State(), scratch_ / "deleted");  // In one step, so that it cannot race the daemon.
  remove_all(scratch_ / "deleted");
  const Workload after(cluster(), "b");
  ASSERT_TRUE(Eventually([&] { return mount.Count("adoptions") == 2; }));
  ASSERT_TRUE(BecomesProtected(mount));
  cluster().Stop();
  mount.Unmount();

  remove(Xact() / "0000");
  const VisibleMount again(data());
  cluster().Start();
  before.Verify(cluster());
  after.Verify(cluster());
  cluster().Stop();
}

}  // namespace
}  // namespace clogfs::test
