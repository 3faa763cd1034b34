#include "clogengine/state/trash.h"

#include <gtest/gtest.h>

#include "clogengine/state/state_folder.h"
#include "iosched/linux_disk.h"
#include "tests/files.h"

namespace clogfs::test {
namespace {

using std::chrono::hours;

class StoppedClock final : public Clock {
 public:
  Instant Now() override { return Instant(elapsed_); }
  Date Today() override { return Date(hours(24 * 365) + elapsed_); }
  void Sleep(std::chrono::microseconds duration) { elapsed_ += duration; }

 private:
  std::chrono::microseconds elapsed_{};
};

class SmallTrash : public testing::Test {
 protected:
  SmallTrash() { create_directories(global_ / kPartsFolder); }

  void Keep(char letter, size_t pages, Slru slru = Slru::kOffsets) {
    trash_.KeepDisplaced({slru, 0xAB}, Bytes(pages * kPageBytes, letter));
  }

  void KeepCatalog(size_t pages) {
    create_directory(global_ / PathOf(StatePart::kCatalog));
    WriteFile(global_ / PathOf(StatePart::kCatalog) / "table", Bytes(pages * kPageBytes, 'x'));
    trash_.KeepCatalog();
  }

  // The first letter of each entry, oldest first. A catalog is C, or _ once it has been emptied.
  std::string AfterPruning() {
    trash_.Prune();
    std::string letters;
    std::vector<TrashEntry> entries = ListTrash(*OpenLinuxDirectory(global_.path()), kPostgres13);
    std::ranges::reverse(entries);
    for (const TrashEntry& entry : entries) {
      const Path path = global_ / entry.path;
      letters += !is_directory(path) ? ReadFile(path).at(0) : is_empty(path) ? '_' : 'C';
    }
    return letters;
  }

  const ScratchFolder global_;
  const std::unique_ptr<Disk> disk_ = MakePoolDisk();
  const EngineSettings settings_{.trash_bytes = 3 * kPageBytes, .trash_age = hours(24)};
  StoppedClock clock_;
  Trash trash_{OpenLinuxDirectory(global_.path()), *disk_, clock_, kPostgres13, settings_};
};

TEST_F(SmallTrash, AClockThatRepeatsItselfAfterARestartLosesNoEntry) {
  Keep('a', 1);
  Trash restarted(OpenLinuxDirectory(global_.path()), *disk_, clock_, kPostgres13, settings_);
  restarted.KeepDisplaced({Slru::kOffsets, 0xAB}, Bytes(kPageBytes, 'b'));
  EXPECT_EQ(AfterPruning(), "ab");
}

TEST_F(SmallTrash, NorAnyCatalog) {
  KeepCatalog(1);
  create_directory(global_ / PathOf(StatePart::kCatalog));
  Trash(OpenLinuxDirectory(global_.path()), *disk_, clock_, kPostgres13, settings_).KeepCatalog();
  EXPECT_EQ(AfterPruning(), "C_");
}

TEST_F(SmallTrash, AnEntrysNameSaysWhenWhyAndWhat) {
  Keep('a', 1);
  EXPECT_EQ(NamesIn(global_ / PathOf(StatePart::kTrash)).at(0),
            "19710101T000000000000Z.displaced.pg_multixact.offsets.00AB");
}

TEST_F(SmallTrash, TheOldestGoUntilTheRestFit) {
  for (const char letter : {'a', 'b', 'c'}) Keep(letter, 1);
  EXPECT_EQ(AfterPruning(), "abc");
  Keep('d', 2);
  EXPECT_EQ(AfterPruning(), "cd");
}

TEST_F(SmallTrash, TheNewestStaysWhateverItsSize) {
  Keep('a', 1);
  Keep('b', 10);
  EXPECT_EQ(AfterPruning(), "b");
}

TEST_F(SmallTrash, CommitTimestampsAndMultixactsNeverPushOutTransactionStatuses) {
  Keep('x', 1, Slru::kXact);
  for (const char letter : {'a', 'b', 'c'}) Keep(letter, 1, Slru::kCommitTs);
  EXPECT_EQ(AfterPruning(), "xbc");
  for (const char letter : {'m', 'n', 'o'}) Keep(letter, 1, Slru::kMembers);
  EXPECT_EQ(AfterPruning(), "xno");
}

TEST_F(SmallTrash, ALargeCatalogPushesOutNoSegmentAndLeavesItsNameForThoseBeforeIt) {
  Keep('x', 1, Slru::kXact);
  clock_.Sleep(hours(2));
  KeepCatalog(10);
  EXPECT_EQ(AfterPruning(), "xC");
  KeepCatalog(10);
  Keep('y', 1, Slru::kXact);
  EXPECT_EQ(AfterPruning(), "x_y");
}

TEST_F(SmallTrash, TheRecordOfTheLastRepairIsNeverPruned) {
  create_directory(global_ / PathOf(StatePart::kUndo));
  Keep('a', 10);
  clock_.Sleep(hours(25));
  EXPECT_EQ(AfterPruning(), "");
  EXPECT_TRUE(exists(global_ / PathOf(StatePart::kUndo)));
}

TEST_F(SmallTrash, EntriesGoWhenTheyAreTooOld) {
  Keep('a', 1);
  clock_.Sleep(hours(23));
  Keep('b', 1);
  EXPECT_EQ(AfterPruning(), "ab");
  clock_.Sleep(hours(2));
  EXPECT_EQ(AfterPruning(), "b");
}

}  // namespace
}  // namespace clogfs::test
