// What the mounts show after the native files have changed beneath them. The native files
// themselves are the control.

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <thread>

#include "iosched/disk.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using namespace std::chrono_literals;

constexpr auto kNewsTimeout = 10s;

// Pages of pg_xact in which the first `bytes` hold commits.
Bytes Commits(size_t bytes, PageNumber pages) {
  Bytes content(bytes, '\x55');
  content.resize(pages * kPageBytes);
  return content;
}

// All that a reader can learn of a file.
std::string ViewOf(const Path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  FileStatus status{};
  if (!file || fstat(file.get(), &status) != 0) return strerror(errno);
  Bytes content(kSegmentBytes, '\0');
  content.resize(std::max<ssize_t>(pread(file.get(), content.data(), content.size(), 0), 0));
  return fmt::format("mode {:o}, size {}, read {} with hash {}", status.st_mode, status.st_size,
                     content.size(), std::hash<Bytes>()(content));
}

class Caches : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  void MountOver() {
    beneath_ = OpenFile(Xact(), O_RDONLY | O_DIRECTORY);
    mount_.emplace(data());
    ASSERT_TRUE(BecomesProtected(*mount_));
  }

  void TearDown() override {
    server_.reset();
    mount_.reset();
    ClusterFixture::TearDown();
  }

  Path Native(const std::string& name) const { return Path(beneath_.ProcPath()) / name; }

  void Put(const std::string& name, ByteView content) const {
    WriteFile(Native(name), content);
    rig::GiveToClusterUser(Native(name));
  }

  void StartGatedServer() {
    const char* script = "echo $$ > postmaster.pid && cat global/pg_control && exec sleep 600";
    server_.emplace(rig::Launch{{"sh", "-c", script}, rig::ClusterUser(), {}, data()},
                    scratch_ / "log");
    ASSERT_TRUE(Eventually([&] { return !ReadFile(scratch_ / "log").empty(); }));
  }

  // For good, since no new state can be made.
  void TurnProtectionOff() {
    permissions(Parts(), std::filesystem::perms{0500});
    remove(Parts() / "valid");
    ASSERT_TRUE(Eventually([&] { return mount_->Status().at("protected") == false; }));
  }

  // The first reading may fetch pages, and the second then the access time.
  uint64_t RequestsForAThird(const std::function<void()>& reading) {
    reading();
    reading();
    const uint64_t before = mount_->Count("fuse_requests");
    reading();
    return mount_->Count("fuse_requests") - before;
  }

  bool IsCached(const std::string& name) {
    return RequestsForAThird([&] { ViewOf(Xact() / name); }) == 0;
  }

  // News travels in order, but in batches. So when a second change to another segment has shown,
  // the kernel has heard all that came before the first.
  void AwaitAllNews() {
    const std::string marker = "0009";
    if (!exists(Xact() / marker)) WriteFile(Xact() / marker, Commits(1, 1));
    for (const std::filesystem::perms mode :
         {std::filesystem::perms{0640}, std::filesystem::perms{0600}}) {
      ViewOf(Xact() / marker);
      permissions(Native(marker), mode);
      ASSERT_TRUE(
          Eventually([&] { return status(Xact() / marker).permissions() == mode; }, kNewsTimeout));
    }
  }

  // Each is made to a file that has just been read through the mount.
  void ExpectEachChangeShows(const std::string& name, std::chrono::milliseconds within,
                             bool also_without_a_close = true) {
    const auto expect_shown = [&](const char* change) {
      const auto same = [&] { return ViewOf(Xact() / name) == ViewOf(Native(name)); };
      EXPECT_TRUE(within == 0s ? same() : Eventually(same, within)) << name << ": " << change;
      // So that the news of this change cannot do the work for the next.
      if (within > 0s) AwaitAllNews();
      ViewOf(Xact() / name);
    };
    expect_shown("none");
    Put(name, Commits(100, 1));
    expect_shown("made");
    WriteAt(Native(name), 0, Commits(200, 1));
    expect_shown("written in place");
    WriteAt(Native(name), 0, Commits(300, 3));
    expect_shown("extended");
    Put(name + ".new", Commits(400, 3));
    rename(Native(name + ".new"), Native(name));
    expect_shown("renamed over");
    permissions(Native(name), std::filesystem::perms{0640});
    expect_shown("chmod");
    if (also_without_a_close) {
      resize_file(Native(name), 2 * kPageBytes);
      expect_shown("truncated by name");
      const Descriptor held = OpenFile(Native(name), O_RDWR);
      ASSERT_EQ(pwrite(held.get(), Commits(500, 1).data(), 500, 0), 500);
      expect_shown("written and still open");
    }
    remove(Native(name));
    expect_shown("removed");
    Put(name, Commits(600, 2));
    expect_shown("made again");
  }

  Descriptor beneath_;
  std::optional<VisibleMount> mount_;
  std::optional<rig::Process> server_;
};

TEST_F(Caches, WithNoServerTheFirstChangeShowsSoonAndLaterOnesAtOnce) {
  MountOver();
  WriteFile(Xact() / "0002", Commits(100, 1));
  ASSERT_TRUE(IsCached("0002"));
  resize_file(Native("0002"), 2 * kPageBytes);
  ASSERT_TRUE(
      Eventually([&] { return file_size(Xact() / "0002") == 2 * kPageBytes; }, kNewsTimeout));
  ASSERT_TRUE(Eventually([&] { return !IsCached("0000"); }, kNewsTimeout));
  ExpectEachChangeShows("0001", 0s);
}

TEST_F(Caches, AtRestEachChangeShowsAtOnce) {
  MountOver();
  StartGatedServer();
  ASSERT_TRUE(Eventually([&] { return IsCached("0000"); }));
  server_.reset();
  ASSERT_TRUE(Eventually([&] { return !IsCached("0000"); }, kNewsTimeout));
  ExpectEachChangeShows("0001", 0s);
}

TEST_F(Caches, UnderAGatedServerEachChangeShowsSoon) {
  MountOver();
  StartGatedServer();
  ExpectEachChangeShows("0001", kNewsTimeout, false);
  EXPECT_TRUE(Eventually([&] { return IsCached("0000") && IsCached("0001"); }));
}

TEST_F(Caches, WithProtectionOffEachChangeShowsSoonUnderAServerAndAtOnceAfterIt) {
  MountOver();
  StartGatedServer();
  TurnProtectionOff();
  remove(Native("0000"));
  ExpectEachChangeShows("0000", kNewsTimeout);
  server_.reset();
  ASSERT_TRUE(Eventually([&] { return !IsCached("0000"); }, kNewsTimeout));
  ExpectEachChangeShows("0000", 0s);
}

TEST_F(Caches, AChangeToAnyOtherFileShowsAtOnce) {
  MountOver();
  StartGatedServer();
  create_directory(Xact() / "old");
  ExpectEachChangeShows("0000.bak", 0s);
  ExpectEachChangeShows("old/0000", 0s);
}

TEST_F(Caches, AFileThatIsHeldOpenShowsAChangeSoon) {
  MountOver();
  Put("0001", Commits(100, 1));
  const Descriptor held = OpenFile(Xact() / "0001", O_RDONLY);
  const auto last_byte = [&] {
    char byte = 0;
    return pread(held.get(), &byte, 1, kPageBytes - 1) == 1 ? byte : '?';
  };
  ASSERT_EQ(last_byte(), '\0');
  WriteAt(Native("0001"), 0, Commits(kPageBytes, 1));
  EXPECT_TRUE(Eventually([&] { return last_byte() == '\x55'; }, kNewsTimeout));
}

TEST_F(Caches, ManyReadersOfAChangingFileNeverWaitForEachOther) {
  MountOver();
  Put("0001", Commits(0, 2));
  ASSERT_TRUE(Eventually([&] { return !IsCached("0000"); }, kNewsTimeout));
  std::vector<std::jthread> readers(12);
  for (std::jthread& reader : readers) {
    reader = std::jthread([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) ViewOf(Xact() / "0001");
    });
  }
  for (size_t round = 1; round <= 200; ++round) {
    WriteAt(Native("0001"), 0, Commits(round, 2));
    ASSERT_EQ(ViewOf(Xact() / "0001"), ViewOf(Native("0001"))) << round;
  }
}

TEST_F(Caches, WhatClogfsItselfChangesAndClosesDropsNothing) {
  MountOver();
  const auto name = [](uint32_t number) { return SegmentName({Slru::kXact, number}); };
  constexpr uint32_t kSegments = 60;  // More than stay open.
  for (uint32_t number = 1; number <= kSegments; ++number) {
    WriteFile(Xact() / "made", Commits(number, 1));
    rename(Xact() / "made", Xact() / name(number));
    permissions(Xact() / name(number), std::filesystem::perms{0640});
    ASSERT_EQ(fsync(OpenFile(Xact() / name(number), O_RDWR).get()), 0);
  }
  remove(Xact() / name(kSegments));
  const auto read_all = [&] {
    for (uint32_t number = 1; number < kSegments; ++number) ViewOf(Xact() / name(number));
  };
  EXPECT_EQ(RequestsForAThird(read_all), 0U);
}

}  // namespace
}  // namespace clogfs::test
