// Barriers and tracked files, over a disk that the test controls.

#include "iosched/group_commit.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <future>

#include "iosched/linux_disk.h"
#include "iosched/tracked_file.h"
#include "rig/process.h"
#include "tests/files.h"

namespace clogfs::test {
namespace {

class ScriptedDisk final : public Disk {
 public:
  std::vector<std::error_code> Sync(std::span<const SyncTarget> targets) override {
    batch_sizes.push_back(targets.size());
    data_only = SyncsDataOnly(targets);
    if (during_next_batch) std::exchange(during_next_batch, nullptr)();
    return {targets.size(), result};
  }
  std::string_view Method() const override { return "scripted"; }

  std::vector<size_t> batch_sizes;
  std::function<void()> during_next_batch;
  std::error_code result;
  bool data_only = false;
};

class PacedMember final : public Syncable {
 public:
  using Syncable::Syncable;
  SyncTarget BeginSync() override { return {}; }
  bool Pace() noexcept override { return !std::exchange(paced, true); }

  bool paced = false;
};

class Barriers : public testing::Test {
 protected:
  using Sizes = std::vector<size_t>;

  std::shared_ptr<TrackedFile> NewFile(const std::string& name) {
    return std::make_shared<TrackedFile>(OpenLinuxDirectory(scratch_.path())->Create(name, 0600),
                                         group_);
  }

  std::shared_ptr<PacedMember> NewDirtyMember() {
    auto member = std::make_shared<PacedMember>();
    group_.MarkDirty(member);
    return member;
  }

  // As Linux may: the sync fails, and the file's dirty pages are gone.
  void FailABarrierAndLose(const std::string& name) {
    disk_.result = std::make_error_code(std::errc::io_error);
    EXPECT_THROW(group_.SyncAll(), std::system_error);
    WriteAt(scratch_ / name, 0, Bytes(file_size(scratch_ / name), '?'));
    disk_.result = {};
  }

  const ScratchFolder scratch_;
  ScriptedDisk disk_;
  GroupCommit group_{disk_};
};

TEST_F(Barriers, OneWithNothingToDoLeavesTheDiskAlone) {
  group_.SyncAll();
  NewDirtyMember();
  group_.SyncAll();
  group_.SyncAll();
  EXPECT_EQ(disk_.batch_sizes, Sizes{1});
}

TEST_F(Barriers, EachDirtyFileIsSyncedOnceInOneBatch) {
  const auto first = NewFile("first");
  const auto untouched = NewFile("untouched");
  first->Write(0, Share("a"));
  first->Write(1, Share("b"));
  NewFile("closed")->Write(0, Share("c"));
  group_.SyncAll();
  EXPECT_EQ(disk_.batch_sizes, Sizes{2});
  EXPECT_EQ(group_.Counts().files_synced, 2U);
  EXPECT_EQ(group_.HeldMembers(), 0U);
  EXPECT_EQ(group_.HeldBytes(), 0U);
}

TEST_F(Barriers, SyncingDataLeavesTheLogAndTheTimesForTheNextBarrier) {
  group_.MarkDirty(std::make_shared<PacedMember>(SyncScope::kEverything));
  NewFile("file")->Write(0, Share("a"));
  group_.Sync(SyncScope::kData);
  group_.Sync(SyncScope::kData);
  EXPECT_TRUE(disk_.data_only);
  EXPECT_EQ(group_.HeldBytes(), 0U);
  group_.SyncAll();
  EXPECT_FALSE(disk_.data_only);
  EXPECT_EQ(disk_.batch_sizes, (Sizes{1, 2}));
  EXPECT_EQ(group_.HeldMembers(), 0U);
}

TEST_F(Barriers, SyncingDataKeepsFailingWhileTheDiskDoes) {
  NewDirtyMember();
  disk_.result = std::make_error_code(std::errc::io_error);
  EXPECT_THROW(group_.Sync(SyncScope::kData), std::system_error);
  EXPECT_THROW(group_.Sync(SyncScope::kData), std::system_error);
  EXPECT_EQ(group_.HeldMembers(), 1U);
}

TEST_F(Barriers, ThoseWhoArriveDuringABatchShareTheNext) {
  std::vector<std::future<void>> latecomers;
  disk_.during_next_batch = [&] {
    for (int i = 0; i < 8; ++i) {
      NewDirtyMember();
      latecomers.push_back(std::async(std::launch::async, [&] { group_.SyncAll(); }));
    }
  };
  NewDirtyMember();
  group_.SyncAll();
  for (std::future<void>& latecomer : latecomers) latecomer.get();
  EXPECT_EQ(disk_.batch_sizes, (Sizes{1, 8}));
}

TEST_F(Barriers, OneWhoseChangesAreInTheRunningBatchWaitsForIt) {
  std::atomic<pid_t> thread = 0;
  std::future<void> follower;
  disk_.during_next_batch = [&] {
    follower = std::async(std::launch::async, [&] {
      thread = gettid();
      group_.SyncAll();
    });
    EXPECT_TRUE(rig::Eventually([&] { return rig::IsBlocked(thread); }));
    EXPECT_EQ(follower.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  };
  NewDirtyMember();
  group_.SyncAll();
  follower.get();
  EXPECT_EQ(disk_.batch_sizes, Sizes{1});
}

TEST_F(Barriers, TheyKeepFailingWhileTheDiskDoes) {
  NewDirtyMember();
  disk_.result = std::make_error_code(std::errc::io_error);
  EXPECT_THROW(group_.SyncAll(), std::system_error);
  EXPECT_THROW(group_.SyncAll(), std::system_error);
  EXPECT_EQ(group_.Counts().failed_batches, 2U);
  EXPECT_EQ(group_.Counts().files_synced, 0U);
}

TEST_F(Barriers, AfterAFailureTheWritesAreMadeAgainBeforeTheNextSync) {
  const auto file = NewFile("file");
  file->Write(0, Share("aaaaaa"));
  file->Write(2, Share("bb"));
  file->Truncate(5);
  FailABarrierAndLose("file");
  file->Write(0, Share("c"));
  Bytes at_sync;
  disk_.during_next_batch = [&] { at_sync = ReadFile(scratch_ / "file"); };
  group_.SyncAll();
  EXPECT_EQ(at_sync, "cabba");
}

TEST_F(Barriers, AWriteMadeDuringASyncIsKeptForTheNext) {
  const auto file = NewFile("file");
  file->Write(0, Share("a"));
  disk_.during_next_batch = [&] { file->Write(0, Share("b")); };
  group_.SyncAll();
  FailABarrierAndLose("file");
  group_.SyncAll();
  EXPECT_EQ(ReadFile(scratch_ / "file"), "b");
}

TEST_F(Barriers, PacingTakesTheLongestDirtyFirstAndSyncsNothing) {
  const std::array members = {NewDirtyMember(), NewDirtyMember(), NewDirtyMember()};
  group_.Pace(2);
  EXPECT_TRUE(members[0]->paced && members[1]->paced);
  EXPECT_FALSE(members[2]->paced);
  group_.Pace(1);
  EXPECT_TRUE(members[2]->paced);
  group_.SyncAll();
  EXPECT_EQ(disk_.batch_sizes, Sizes{3});
}

TEST_F(Barriers, AFileIsPacedOnceForEachChange) {
  const auto file = NewFile("file");
  EXPECT_FALSE(file->Pace());
  file->Write(0, Share("a"));
  EXPECT_TRUE(file->Pace());
  EXPECT_FALSE(file->Pace());
}

}  // namespace
}  // namespace clogfs::test
