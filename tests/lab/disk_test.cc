#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <set>

#include "lab/disk/disk_script.h"
#include "lab/disk/lab_disk.h"
#include "lab/disk/volatile_disk.h"
#include "tests/expectations.h"
#include "tests/files.h"
#include "tests/sandboxed_test_main.h"

namespace clogfs::lab {
namespace {

// A disk of eight sectors, each filled with one letter.
struct SmallDisk {
  explicit SmallDisk(uint64_t seed = 0) : disk(image, seed, [this] { ++cuts; }) {}

  void Write(uint64_t sector, std::string_view letters) {
    Bytes data;
    for (const char letter : letters) data.append(kSectorBytes, letter);
    disk.Write(sector * kSectorBytes, data);
  }

  std::string Letters() const {
    std::string letters;
    for (size_t at = 0; at < image.size(); at += kSectorBytes) {
      const bool whole = image.substr(at, kSectorBytes) == Bytes(kSectorBytes, image[at]);
      letters += whole ? image[at] : '?';
    }
    return letters;
  }

  std::string Command(const std::string& line) { return RunDiskCommand(disk, line); }

  Bytes image = Bytes(8 * kSectorBytes, '.');
  int cuts = 0;
  VolatileDisk disk;
};

std::string AfterCut(uint64_t seed) {
  SmallDisk small(seed);
  small.Write(0, "FF");
  small.disk.Flush();
  small.Write(1, "a");
  small.Write(1, "b");
  small.Write(2, "cc");
  small.Write(4, "d");
  small.disk.Cut();
  return small.Letters();
}

TEST(VolatileDisk, KeepsWhatWasFlushedAndLosesTearsAndReordersTheRest) {
  std::set<std::string> outcomes;
  for (uint64_t seed = 0; seed < 2000; ++seed) outcomes.insert(AfterCut(seed));
  std::set<std::string> possible;
  for (const char* overwritten : {"F", "a", "b"}) {
    for (const char* torn : {"..", "c.", ".c", "cc"}) {
      for (const char* last : {".", "d"}) {
        possible.insert(std::string("F") + overwritten + torn + last + "...");
      }
    }
  }
  EXPECT_EQ(outcomes, possible);
}

TEST(VolatileDisk, TheSameSeedGivesTheSameSurvivors) {
  for (uint64_t seed = 0; seed < 20; ++seed) EXPECT_EQ(AfterCut(seed), AfterCut(seed));
}

TEST(VolatileDisk, CutsAtTheNthWriteAndThenFailsEverything) {
  SmallDisk small;
  EXPECT_EQ(small.Command("cut write 2"), "ok");
  small.Write(0, "a");
  small.disk.Flush();
  EXPECT_THROW(small.Write(1, "b"), std::system_error);
  EXPECT_THROW(small.disk.Flush(), std::system_error);
  EXPECT_THROW(small.disk.Read(0, kSectorBytes), std::system_error);
  small.Command("cut");
  EXPECT_EQ(small.cuts, 1);
}

TEST(VolatileDisk, CountsOnlyFromAWriteThatMatches) {
  SmallDisk small;
  EXPECT_EQ(small.Command("CUT Flush 2 after-sector " + Hex("xx") + "\r"), "ok");
  for (const char* letters : {"ab", "ab", "ax"}) {
    small.Write(0, letters);
    small.disk.Flush();
  }
  EXPECT_EQ(small.cuts, 0);
  EXPECT_THROW(small.disk.Flush(), std::system_error);
  EXPECT_EQ(small.Letters(), "ax......");
}

TEST(VolatileDisk, FailsAsManyRequestsAsAsked) {
  SmallDisk small;
  small.Command("fail write 1");
  EXPECT_THROW(small.Write(0, "a"), std::system_error);
  small.Write(1, "b");
  EXPECT_EQ(small.Letters(), ".b......");
  EXPECT_EQ(small.Command("count write"), "2");
}

TEST(VolatileDisk, RefusesABadCommandAndKeepsItsPower) {
  SmallDisk small;
  for (const char* line : {"explode", "cut write", "cut write 0", "cut read 1", "fail write -1",
                           "cut any 1 after-bytes xyz", "cut any 1 soon"}) {
    EXPECT_TRUE(small.Command(line).starts_with("error: ")) << line;
  }
  small.Write(0, "a");
  EXPECT_EQ(small.cuts, 0);
}

class OnALabDisk : public testing::TestWithParam<std::string> {};

TEST_P(OnALabDisk, ACutKeepsASyncedFileAndLosesAnUnsyncedOne) {
  if (geteuid() != 0 || access("/dev/loop-control", W_OK) != 0) {
    return test::CannotRun("needs root and loop devices");
  }
  const test::ScratchFolder scratch(test::SandboxFolder());
  const LabDisk::Options options{scratch.path() / "image", GetParam(), scratch.path() / "mounted"};
  MakeImage(options.image, options.filesystem);
  {
    LabDisk disk(options);
    AppendToFile(options.mount_point / "synced", "kept");
    RunOrThrow({{"sync", "-f", options.mount_point}});
    AppendToFile(options.mount_point / "unsynced", "lost");
    disk.Command("cut flush 1");
    EXPECT_FALSE(disk.PowerIsOff());
    disk.Command("cut");
    EXPECT_TRUE(disk.PowerIsOff());
  }
  const LabDisk again(options);
  EXPECT_EQ(ReadFile(options.mount_point / "synced"), "kept");
  EXPECT_FALSE(exists(options.mount_point / "unsynced"));
}

INSTANTIATE_TEST_SUITE_P(, OnALabDisk, testing::Values("ext4", "xfs"));

}  // namespace
}  // namespace clogfs::lab
