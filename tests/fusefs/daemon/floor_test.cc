// Pass-through is the floor: whatever clogfs lacks, the server goes on, and keeps its room.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "rig/call_filter.h"
#include "tests/cluster_fixture.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {
namespace {

using std::filesystem::perms;

testing::AssertionResult GoesOffSaying(const Mount& mount, const std::string& reason) {
  std::string said;
  Eventually([&] {
    const nlohmann::json why = mount.Status().at("unprotected_reason");
    said = why.is_null() ? "nothing: it is protected" : why.get<std::string>();
    return bool{Mentions(said, reason)};
  });
  return Mentions(said, reason);
}

void ExpectService(const Path& folder) {
  const Bytes page = Noise(kPageBytes, 7);
  WriteFile(folder / "0001", page);
  EXPECT_EQ(fsync(OpenFile(folder / "0001", O_RDWR).get()), 0);
  EXPECT_TRUE(ReadFile(folder / "0001") == page);
  EXPECT_TRUE(remove(folder / "0001"));
}

class Floor : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  // Removing the state is always the cure.
  void ExpectPassThroughThatLeavesAlone(const Path& state, const std::string& reason) {
    const Listing before = ListTree(state);
    const VisibleMount mount(data());
    EXPECT_TRUE(Mentions(mount.said(), reason));
    EXPECT_TRUE(GoesOffSaying(mount, reason));
    ExpectService(Xact());
    EXPECT_EQ(Differences(before, ListTree(state)), "");
    remove_all(State());
    EXPECT_TRUE(BecomesProtected(mount));
  }
};

TEST_F(Floor, AStateOfANewerFormat) {
  VisibleMount(data()).Unmount();
  WriteFile(Parts() / "format", "3\n");
  ExpectPassThroughThatLeavesAlone(State(), "It has format 3");
}

TEST_F(Floor, AStateThatIsKeptElsewhere) {
  VisibleMount(data()).Unmount();
  rename(State(), scratch_ / "elsewhere");
  create_directory_symlink(scratch_ / "elsewhere", State());
  ExpectPassThroughThatLeavesAlone(scratch_ / "elsewhere", "own filesystem");
}

TEST_F(Floor, AStateThatIsRoots) {
  VisibleMount(data()).Unmount();
  rig::RunOrThrow({{"chown", "-R", "root", State()}});
  ExpectPassThroughThatLeavesAlone(State(), "does not belong");
}

TEST_F(Floor, DamageStillRefusesWithNoUsableState) {
  rig::MakeClusterFolder(State());
  permissions(State(), perms::none);
  EXPECT_TRUE(GoesOffSaying(VisibleMount(data()), "cannot be written"));
  EXPECT_EQ(Clogfs({"mount"}).exit_code, 0);
  EXPECT_EQ(Clogfs({"unmount"}).exit_code, 0);
  remove(Xact() / "0000");
  const Outcome outcome = Clogfs({"mount"});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_TRUE(Mentions(outcome.err, "damaged files"));
}

TEST_F(Floor, AGroupMembersLockKeepsOutNoDaemonAndLetsInNoSecond) {
  rig::RunOrThrow({{"chmod", "-R", "g+rX", data().parent_path()}});
  const rig::User member{rig::ClusterUser().uid + 1000, rig::ClusterUser().gid};
  const auto is_locked = [&] {
    return rig::Run({{"flock", "-n", data() / "global", "true"}}).exit_code == 1;
  };
  std::optional<rig::Process> stranger;
  stranger.emplace(rig::Launch{{"flock", "--no-fork", data() / "global", "sleep", "100"}, member},
                   scratch_ / "log");
  ASSERT_TRUE(Eventually(is_locked, std::chrono::seconds(5))) << ReadFile(scratch_ / "log");
  ASSERT_EQ(Clogfs({"mount"}).exit_code, 0);
  EXPECT_TRUE(Mentions(Clogfs({"mount"}).err, "already mounted"));
  EXPECT_EQ(rig::Run({{"tar", "-C", data(), "-cf", "/dev/zero", "global"}, member}).exit_code, 0);
  stranger.reset();
  ASSERT_FALSE(is_locked());
  EXPECT_TRUE(Mentions(Clogfs({"mount"}).err, "already mounted"));
  EXPECT_EQ(Clogfs({"unmount"}).exit_code, 0);
  EXPECT_EQ(Clogfs({"mount"}).exit_code, 0);
}

TEST_F(Floor, AFolderWhereTheSocketBelongs) {
  rig::MakeClusterFolder(data() / "global/pgsql_tmp");
  VisibleMount mount(data());
  EXPECT_TRUE(BecomesProtected(mount));
  mount.Unmount();
  EXPECT_TRUE(is_directory(data() / "global/pgsql_tmp"));
}

TEST_F(Floor, ALimitOnTheSizeOfFiles) {
  const Mount mount(data(), {"--visible"},
                    {"prlimit", "--fsize=20000000", rig::ClogfsBinary(), "mount"});
  EXPECT_TRUE(GoesOffSaying(mount, "File too large"));
  ExpectService(Xact());
}

TEST_F(Floor, WithoutInotifyChangesBeneathTheMountsStillShow) {
  VisibleMount(data()).Unmount();
  const Descriptor beneath = OpenFile(Xact() / "0000", O_RDWR);
  for (const uint32_t call : {SYS_inotify_init1, SYS_inotify_add_watch}) {
    std::optional<VisibleMount> mount;
    rig::WithForbidden(call, EMFILE, [&] { mount.emplace(data()); });
    EXPECT_TRUE(GoesOffSaying(*mount, "inotify"));
    ExpectService(Xact());
    const Bytes before = ReadFile(Xact() / "0000");
    FlipBit(beneath.ProcPath(), 0);
    EXPECT_FALSE(ReadFile(Xact() / "0000") == before);
    FlipBit(beneath.ProcPath(), 0);
  }
}

// The data directory is on a small filesystem of its own.
class SmallDisk : public Floor {
 protected:
  void TearDown() override {
    umount2(disk_.c_str(), MNT_DETACH);
    Floor::TearDown();
  }

  void Make(const std::string& options) {
    create_directory(disk_);
    Checked(mount("small", disk_.c_str(), "tmpfs", 0, options.c_str()), "mount a tmpfs");
    rig::RunOrThrow({{"cp", "-a", data(), small_}});
  }

  struct statvfs Space() const {
    struct statvfs space {};
    Checked(statvfs(disk_.c_str(), &space), "measure the disk");
    return space;
  }
  uint64_t FreeBytes() const { return Space().f_bavail * Space().f_frsize; }

  void AddSegments(uint32_t count) const {
    const Bytes noise = Noise(kSegmentBytes, 1);
    for (uint32_t number = 1; number <= count; ++number) {
      const Path segment = small_ / "pg_commit_ts" / SegmentName({Slru::kCommitTs, number});
      WriteFile(segment, noise);
      rig::GiveToClusterUser(segment);
    }
  }

  void LeaveFree(uint64_t bytes) const {
    const Descriptor filler = OpenFile(disk_ / "filler", O_RDWR | O_CREAT);
    const uint64_t size = file_size(disk_ / "filler") + FreeBytes() - bytes;
    Checked(fallocate(filler.get(), 0, 0, static_cast<off_t>(size)), "fill the disk");
  }

  const Path disk_ = scratch_ / "disk";
  const Path small_ = disk_ / "data";
};

TEST_F(SmallDisk, TheCopyStopsAtTheReserveAndGivesItsRoomBackWhenTheServerNeedsIt) {
  Make("size=160m");
  AddSegments(240);
  const uint64_t free = FreeBytes();
  const VisibleMount mount(small_, {"--scrub-mib-per-second", "1024"});
  uint64_t least_free = free;
  ASSERT_TRUE(Eventually([&] {
    least_free = std::min(least_free, FreeBytes());
    const nlohmann::json status = mount.Status();
    return status.at("scrub_passes") > 0 && status.at("copy_may_grow") == false;
  }));
  EXPECT_GE(least_free, free / 4 * 3 - kMiB);
  EXPECT_EQ(mount.Status().at("protected"), true);
  EXPECT_GT(mount.Count("pages_recorded"), 0U);
  const uint64_t unprotected = mount.Count("pages_unprotected");
  WriteAt(small_ / "pg_commit_ts/00F0", 0, Noise(kPageBytes, 2));
  EXPECT_EQ(mount.Count("pages_unprotected"), unprotected);

  // So the log waits for a barrier, and is still open when it is given up.
  WriteAt(small_ / "pg_commit_ts/0001", 0, Noise(kPageBytes, 3));
  const uint64_t held = free - FreeBytes();
  ASSERT_GT(held, 4 * kMiB);
  LeaveFree(kMiB);
  EXPECT_TRUE(GoesOffSaying(mount, "the server comes first"));
  EXPECT_TRUE(Eventually([&] { return FreeBytes() >= held; }));
  ExpectService(small_ / Xact().filename());
}

TEST_F(SmallDisk, ARestingDaemonGivesItsRoomBackToo) {
  Make("size=160m");
  const uint64_t free = FreeBytes();
  const VisibleMount mount(small_);
  const char* server = "echo $$ > postmaster.pid && exec cat global/pg_control";
  rig::RunOrThrow({{"sh", "-c", server}, rig::ClusterUser(), {}, small_});
  ASSERT_EQ(mount.Status().at("resting"), true);
  const uint64_t held = free - FreeBytes();
  ASSERT_GT(held, 4 * kMiB);
  LeaveFree(0);
  EXPECT_TRUE(Eventually([&] { return FreeBytes() >= held - kMiB; }));
}

TEST_F(SmallDisk, TheTrashGoesBeforeTheCopyStops) {
  Make("size=160m");
  AddSegments(40);
  const VisibleMount mount(small_, {"--reserve-mib", "64", "--log-mib", "4"});
  for (uint32_t number = 1; number <= 40; ++number) {
    WriteAt(small_ / "pg_commit_ts" / SegmentName({Slru::kCommitTs, number}), kSegmentBytes - 1,
            "x");
    remove(small_ / "pg_commit_ts" / SegmentName({Slru::kCommitTs, number}));
  }
  const Path trash = small_ / "global/pgsql_tmp.clogfs/pgsql_tmp/pgsql_tmp.trash";
  const size_t kept = NamesIn(trash).size();
  ASSERT_GE(kept, 40U);
  LeaveFree(64 * kMiB);
  EXPECT_TRUE(Eventually([&] { return NamesIn(trash).size() < kept && FreeBytes() >= 68 * kMiB; }));
  EXPECT_TRUE(BecomesProtected(mount));
}

TEST_F(SmallDisk, TheLastInodesAreTheServers) {
  Make("size=160m,nr_inodes=400");
  for (int i = 0; Space().f_favail > 10; ++i) WriteFile(disk_ / std::to_string(i), "");
  const VisibleMount mount(small_);
  EXPECT_TRUE(GoesOffSaying(mount, "inodes"));
  EXPECT_GE(Space().f_favail, 6U);
  ExpectService(small_ / Xact().filename());
}

TEST_F(SmallDisk, WithNoInodeAndNoBlockFreeItStillMountsAndAnswers) {
  Make("size=16m,nr_inodes=100");
  LeaveFree(0);
  for (int i = 0; Space().f_favail > 0; ++i) WriteFile(disk_ / std::to_string(i), "");
  const Bytes segment = ReadFile(small_ / Xact().filename() / "0000");
  const VisibleMount mount(small_);
  EXPECT_TRUE(GoesOffSaying(mount, "the server comes first"));
  WriteAt(small_ / Xact().filename() / "0000", 0, segment);
}

using FloorWithServer = ClusterFixture;

TEST_F(FloorWithServer, AStateThatIsTakenAwayUnderLoadIsVoidedAndTheServerCarriesOn) {
  const std::vector<std::vector<std::string>> harms = {{"chmod", "-R", "a-w", State()},
                                                       {"chown", "-R", "root", State()}};
  for (const std::vector<std::string>& harm : harms) {
    VisibleMount mount(data(), {"--mode", "checkpoint"});
    cluster().Start();
    rig::RunOrThrow({harm});
    EXPECT_TRUE(GoesOffSaying(mount, "pgsql_tmp.clogfs"));
    const Workload workload(cluster(), harm.front());
    // No checkpoint has come since, so only the marker can say that the state is stale.
    cluster().Kill();
    mount.KillDaemon();
    rig::RunOrThrow({{"chmod", "-R", "u+w", State()}});
    rig::RunOrThrow({{"chown", "-R", std::to_string(rig::ClusterUser().uid), State()}});
    const VisibleMount again(data());
    EXPECT_TRUE(Mentions(again.said(), "the copy was no longer trusted"));
    EXPECT_TRUE(workload.HoldsOnceStarted(cluster()));
    cluster().Stop();
  }
}

// A device on a nodev mount cannot be opened, even by root.
class WithoutFuse : public ClusterFixture {
 protected:
  Outcome Run(const std::vector<std::string>& arguments) const {
    rig::Launch launch{{"unshare", "--mount", "sh", "-c",
                        R"(mount --bind -o nodev /dev/fuse /dev/fuse && exec "$@")", "sh",
                        rig::ClogfsBinary()}};
    launch.command.insert(launch.command.end(), arguments.begin(), arguments.end());
    return rig::Run(launch);
  }
  Outcome RunOptionally() const {
    return Run({"run", "--optional", "-D", data(), "--", "id", "-u"});
  }

  void ExpectItRunsSaying(const std::string& reason) const {
    const Outcome outcome = RunOptionally();
    EXPECT_EQ(outcome.exit_code, 0);
    EXPECT_EQ(outcome.out, fmt::format("{}\n", rig::ClusterUser().uid));
    EXPECT_TRUE(Mentions(outcome.err, "clogfs: warning: " + reason));
    EXPECT_FALSE(Mentions(outcome.err, "error"));
  }
  void ExpectItRefusesSaying(const std::string& reason) const {
    for (const Outcome& outcome : {RunOptionally(), Run({"mount", "--optional", "-D", data()})}) {
      EXPECT_EQ(outcome.exit_code, 1);
      EXPECT_EQ(outcome.out, "");
      EXPECT_TRUE(Mentions(outcome.err, reason));
    }
  }
};

TEST_F(WithoutFuse, AnOptionalRunWarnsAndRunsTheCommandAsTheOwner) {
  EXPECT_EQ(Run({"run", "-D", data(), "--", "true"}).exit_code, 1);
  ExpectItRunsSaying("cannot open \"/dev/fuse\"");
  EXPECT_EQ(Run({"mount", "--optional", "-D", data()}).exit_code, 0);
  EXPECT_FALSE(exists(State()));
  WriteFile(data() / "PG_VERSION", "99\n");
  ExpectItRunsSaying("cannot use");
  remove(data() / "PG_VERSION");
  ExpectItRunsSaying("cannot use");
}

TEST_F(WithoutFuse, DamageAndARunningServerStillRefuse) {
  cluster().Start();
  ExpectItRefusesSaying("A server is running");
  cluster().Stop();
  remove(Xact() / "0000");
  ExpectItRefusesSaying("damaged files");
}

TEST_F(WithoutFuse, WhatTheCopyCanHealIsHealedFirst) {
  ASSERT_TRUE(BecomesProtected(VisibleMount(data())));
  const Bytes segment = ReadFile(Xact() / "0000");
  remove(Xact() / "0000");
  ExpectItRunsSaying("cannot open");
  EXPECT_TRUE(ReadFile(Xact() / "0000") == segment);
}

}  // namespace
}  // namespace clogfs::test
