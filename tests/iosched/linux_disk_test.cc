// Both Linux disks, on real files.

#include "iosched/linux_disk.h"

#include <fcntl.h>

#include <future>

#include "rig/call_filter.h"
#include "tests/expectations.h"
#include "tests/files.h"

namespace clogfs::test {
namespace {

using Kind = SyncTarget::Kind;

class LinuxDisk : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!disk_) GTEST_SKIP() << "this system forbids io_uring";
  }

  const ScratchFolder scratch_;
  const std::unique_ptr<Directory> folder_ = OpenLinuxDirectory(scratch_.path());
  const std::unique_ptr<File> file_ = folder_->Create("file", 0600);
  // Only a sync that really reaches the kernel fails on this, with EINVAL.
  const std::unique_ptr<File> unsyncable_ = LinuxFileFrom(OpenFile("/dev/null", O_RDWR), "null");
  const std::unique_ptr<Disk> disk_ = GetParam() == "uring" ? MakeUringDisk() : MakePoolDisk();
};

TEST_P(LinuxDisk, AnEmptyBatchHasNoResults) { EXPECT_TRUE(disk_->Sync({}).empty()); }

TEST_P(LinuxDisk, EachTargetGetsItsOwnResult) {
  file_->Write(0, "dirty");
  const std::vector<SyncTarget> targets = {{file_.get()},
                                           {unsyncable_.get()},
                                           {file_.get(), Kind::kFileData},
                                           {folder_.get(), Kind::kDirectory}};
  const std::vector<std::error_code> expected = {
      {}, std::make_error_code(std::errc::invalid_argument), {}, {}};
  EXPECT_EQ(disk_->Sync(targets), expected);
  EXPECT_THROW(SyncOrThrow(*disk_, {{unsyncable_.get()}}, "null"), std::system_error);
  EXPECT_NO_THROW(SyncOrThrow(*disk_, {{file_.get()}}, "file"));
}

TEST_P(LinuxDisk, ABatchLargerThanTheRingLeavesNoTargetOut) {
  std::vector<SyncTarget> targets(2500, {unsyncable_.get()});
  for (size_t i = 0; i < targets.size(); i += 97) targets[i] = {file_.get()};
  const std::vector<std::error_code> results = disk_->Sync(targets);
  ASSERT_EQ(results.size(), targets.size());
  for (size_t i = 0; i < results.size(); ++i) {
    ASSERT_EQ(results[i].value(), i % 97 == 0 ? 0 : EINVAL) << i;
  }
}

TEST_P(LinuxDisk, BatchesFromSeveralThreadsKeepTheirResultsApart) {
  const auto count_failures = [&](File* file) {
    const std::vector<SyncTarget> targets(3, {file});
    int failures = 0;
    for (int i = 0; i < 50; ++i) {
      for (const std::error_code& result : disk_->Sync(targets)) failures += result ? 1 : 0;
    }
    return failures;
  };
  std::future<int> other = std::async(std::launch::async, count_failures, unsyncable_.get());
  EXPECT_EQ(count_failures(file_.get()), 0);
  EXPECT_EQ(other.get(), 150);
}

TEST_P(LinuxDisk, ARingThatFailsCostsNoBatchAndHidesNoError) {
  const std::vector<SyncTarget> targets = {{file_.get()}, {unsyncable_.get()}};
  const std::vector<std::error_code> expected = {{},
                                                 std::make_error_code(std::errc::invalid_argument)};
  EXPECT_EQ(rig::WithForbidden(SYS_io_uring_enter, EIO, [&] { return disk_->Sync(targets); }),
            expected);
  EXPECT_EQ(disk_->Sync(targets), expected);
  EXPECT_EQ(disk_->Method(), "threads");
}

INSTANTIATE_TEST_SUITE_P(, LinuxDisk, testing::Values("uring", "pool"),
                         [](const auto& disk) { return disk.param; });

TEST(LinuxDirectory, CreateIsExclusiveAndIgnoresTheUmask) {
  const ScratchFolder scratch;
  const std::unique_ptr<Directory> folder = OpenLinuxDirectory(scratch.path());
  EXPECT_EQ(folder->Create("file", 0666)->Stat().st_mode & ALLPERMS, 0666U);
  EXPECT_THROW(folder->Create("file", 0600), std::system_error);
}

TEST(LinuxDirectory, AFinalSymlinkIsNeverFollowed) {
  const ScratchFolder scratch;
  const std::unique_ptr<Directory> folder = OpenLinuxDirectory(scratch.path());
  folder->MakeDirectory("kept", 0700);
  folder->Create("kept/file", 0600)->Write(0, "content");
  folder->MakeSymlink("to_file", "kept/file");
  folder->MakeSymlink("to_folder", "kept");
  EXPECT_THROW(folder->Open("to_file", Access::kRead), std::system_error);
  RemoveTree(*folder, "to_folder");
  EXPECT_EQ(ReadFile(scratch / "kept/file"), "content");
}

}  // namespace
}  // namespace clogfs::test
