// What single operations cost, and the corners of their meaning.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>

#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

constexpr uint64_t kRounds = 200;

class Requests : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  // As slru.c does it.
  void Evict(PageNumber page) {
    const Descriptor file = OpenFile(Xact() / "0000", O_RDWR | O_CREAT);
    ASSERT_EQ(pwrite(file.get(), Noise(kPageBytes, page).data(), kPageBytes, page * kPageBytes),
              ssize_t{kPageBytes});
    ASSERT_EQ(fsync(file.get()), 0);
  }

  Bytes ReadPage(PageNumber page) {
    Bytes bytes(kPageBytes, '\0');
    const Descriptor file = OpenFile(Xact() / "0000", O_RDONLY);
    bytes.resize(Checked(pread(file.get(), bytes.data(), kPageBytes, page * kPageBytes), "read"));
    return bytes;
  }

  void AsOwner(std::vector<std::string> command) {
    const Outcome outcome = rig::Run({std::move(command), rig::ClusterUser(), {}, Xact()});
    EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  }
};

TEST_F(Requests, AnEvictionCostsTwo) {
  const VisibleMount mount(data());
  Evict(0);  // The kernel learns which requests it need not send.
  const uint64_t before = mount.Count("fuse_requests");
  for (uint64_t i = 0; i < kRounds; ++i) Evict(i % kPagesPerSegment);
  EXPECT_EQ(mount.Count("fuse_requests") - before, 2 * kRounds);
}

TEST_F(Requests, ACachedReadCostsNoneEvenStraightAfterAWrite) {
  const VisibleMount mount(data());
  Evict(0);
  Evict(1);
  const uint64_t before = mount.Count("fuse_requests");
  for (uint64_t i = 0; i < kRounds; ++i) ASSERT_TRUE(ReadPage(i % 2) == Noise(kPageBytes, i % 2));
  EXPECT_EQ(mount.Count("fuse_requests"), before);
}

TEST_F(Requests, ASignalToTheCallerCostsNone) {
  const VisibleMount mount(data());
  Evict(0);
  const uint64_t before = mount.Count("fuse_requests");
  rig::Process caller([&] {
    std::signal(SIGALRM, [](int) {});
    const itimerval every{{0, 100}, {0, 100}};
    setitimer(ITIMER_REAL, &every, nullptr);
    for (uint64_t i = 0; i < kRounds; ++i) Evict(0);
  });
  ASSERT_EQ(caller.Wait(), 0);
  EXPECT_EQ(mount.Count("fuse_requests") - before, 2 * kRounds);
}

TEST_F(Requests, ASynchronousWriteRunsABarrier) {
  const VisibleMount mount(data());
  for (const char* flags : {"oflag=dsync", "oflag=sync", "oflag=dsync,direct"}) {
    const uint64_t before = mount.Count("files_synced");
    AsOwner({"dd", "if=/dev/zero", "of=0000", "bs=8192", "count=1", "conv=notrunc", flags});
    EXPECT_EQ(mount.Count("files_synced"), before + 1) << flags;
  }
}

TEST_F(Requests, AListingLongerThanOneReplyIsComplete) {
  for (int i = 1; i < 1500; ++i) WriteFile(Xact() / fmt::format("a-longer-name-{}", i), "");
  const std::vector<std::string> native = NamesIn(Xact());
  const VisibleMount mount(data());
  EXPECT_EQ(NamesIn(Xact()), native);
}

TEST_F(Requests, AReadOnlyFileCanBeCopiedIn) {
  const Path source = scratch_ / "backup";
  WriteFile(source, Noise(kSegmentBytes, 1));
  permissions(source, std::filesystem::perms{0444});
  const VisibleMount mount(data());
  AsOwner({"cp", source, "0001"});
  EXPECT_TRUE(ReadFile(Xact() / "0001") == ReadFile(source));
  EXPECT_EQ(status(Xact() / "0001").permissions(), std::filesystem::perms{0444});
}

TEST_F(Requests, AFileThatLostItsNameIsNotConfusedWithItsSuccessor) {
  const VisibleMount mount(data());
  const Path path = Xact() / "0001";
  WriteFile(path, "first");
  const Descriptor first = OpenFile(path, O_RDWR);
  ASSERT_TRUE(remove(path));
  WriteFile(path, "second");
  ASSERT_EQ(pwrite(first.get(), "F", 1, 0), 1);
  posix_fadvise(first.get(), 0, 0, POSIX_FADV_DONTNEED);
  EXPECT_EQ(ReadFile(first.ProcPath()), "First");
  EXPECT_EQ(ReadFile(path), "second");
}

TEST_F(Requests, HardLinksAndSpecialFilesAreRefused) {
  const VisibleMount mount(data());
  EXPECT_EQ(ErrnoOf(link((Xact() / "0000").c_str(), (Xact() / "0001").c_str())), EPERM);
  EXPECT_EQ(ErrnoOf(mkfifo((Xact() / "0001").c_str(), 0600)), EPERM);
}

TEST_F(Requests, FileModesKeepOtherUsersOut) {
  // So that only the segment's own mode stands in the way.
  for (const Path& folder : {data().parent_path(), data(), Xact()}) {
    permissions(folder, std::filesystem::perms{0755});
  }
  const VisibleMount mount(data());
  const rig::Launch stranger{{"cat", Xact() / "0000"}, rig::User{54321, 54321}};
  EXPECT_TRUE(Mentions(rig::Run(stranger).err, "Permission denied"));
  permissions(Xact() / "0000", std::filesystem::perms{0644});
  EXPECT_EQ(rig::Run(stranger).exit_code, 0);
}

}  // namespace
}  // namespace clogfs::test
