// What stays on record after a worker or a daemon has gone.

#include <sys/stat.h>

#include "clogengine/base/encoding.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/report/daemon_history.h"
#include "iosched/linux_disk.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using Stop = History::Stop;

TEST(HowADaemonEnded, IsADeathUnlessItsMachineOrItsContainerEndedToo) {
  const DaemonPlace then{"boot", 7, 801, 12};
  EXPECT_EQ(HowItEnded(then, then, false), Stop::kDied);
  EXPECT_EQ(HowItEnded(then, then, true), Stop::kDied);
  EXPECT_EQ(HowItEnded(then, {"", 0, 801, 12}, true), Stop::kDied);
  EXPECT_EQ(HowItEnded(then, {"next", 8, 802, 12}, false), Stop::kReboot);
  EXPECT_EQ(HowItEnded(then, {"boot", 900, 801, 12}, true), Stop::kClean);
  EXPECT_EQ(HowItEnded(then, {"boot", 900, 801, 12}, false), Stop::kDied);
}

TEST(HowADaemonEnded, IsNotToldByACopyOfItsState) {
  const DaemonPlace then{"boot", 7, 801, 12};
  EXPECT_EQ(HowItEnded(then, {"boot", 7, 801, 13}, false), Stop::kUnknown);
  EXPECT_EQ(HowItEnded(then, {"boot", 7, 802, 12}, false), Stop::kUnknown);
}

class HistoryFile : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }
  Path File() const { return State() / "history"; }
  std::optional<History> Read() const { return DaemonHistory::Read(FindDataDirectory(data())); }

  // A worker that heals so many pages, and is then killed.
  History Work(uint64_t pages_healed, bool at_rest = false) const {
    const AsOwner as_owner(FindDataDirectory(data()));
    DaemonHistory history(OpenLinuxDirectory(data() / "global"));
    history.Keep(pages_healed, at_rest);
    return history.history();
  }
};

TEST_F(HistoryFile, HasTheLayoutInTheManual) {
  lab::MakeClusterFolder(State());
  Bytes stored("\0\3", 2);
  stored += "0f0e0d0c-0b0a-0908-0706-050403020100";
  for (const uint64_t field : {1, 2, 3, 4, 5, 6, 7}) Put(stored, field);
  Put(stored, Crc32c(stored));
  WriteFile(File(), stored + "what a later release adds");
  lab::GiveToClusterUser(File());
  const History history = Read().value();
  EXPECT_EQ(history.last_stop, Stop::kReboot);
  EXPECT_EQ(history.deaths, 4U);
  EXPECT_EQ(history.death_found_at, 5);
  EXPECT_EQ(history.pages_healed, 6U);
  EXPECT_EQ(history.healed_at, 7);
}

TEST_F(HistoryFile, TellsOfNoDeathWhileADaemonHasTheLock) {
  lab::MakeClusterFolder(State());
  Work(0);
  Descriptor lock = TryDaemonLock(FindDataDirectory(data()));
  EXPECT_EQ(Read().value().deaths, 0U);
  lock.Close();
  EXPECT_EQ(Read().value().deaths, 1U);
}

TEST_F(HistoryFile, IsOverwrittenAtRestButNeverCreated) {
  EXPECT_EQ(Work(1).pages_healed, 1U);
  EXPECT_FALSE(exists(State()));
  lab::MakeClusterFolder(State());
  Work(1, true);
  EXPECT_FALSE(exists(File()));
  Work(2);
  Work(3, true);
  EXPECT_EQ(Read().value().pages_healed, 5U);
}

TEST_F(HistoryFile, StartsAfreshIfItIsDamagedOrNoFileOfOurs) {
  lab::MakeClusterFolder(State());
  WriteFile(scratch_ / "other", "other");
  lab::GiveToClusterUser(scratch_ / "other");
  const std::vector<std::function<void()>> mishaps = {
      [&] { FlipBit(File(), 70); }, [&] { resize_file(File(), 9); },
      [&] { permissions(File(), std::filesystem::perms::none); },
      [&] { remove(File()), mkfifo(File().c_str(), 0666); },
      [&] { remove(File()), create_symlink(scratch_ / "other", File()); }};
  Work(9);
  for (const auto& mishap : mishaps) {
    mishap();
    EXPECT_FALSE(Read());
    Work(1);
    EXPECT_EQ(Read().value().pages_healed, 1U);
  }
  EXPECT_EQ(ReadFile(scratch_ / "other"), "other");
}

TEST_F(HistoryFile, IsLeftAloneInAStateFolderThatIsNotOurs) {
  lab::MakeClusterFolder(State());
  Work(1);
  const auto expect_untouched = [&] {
    const Bytes before = ReadFile(File());
    EXPECT_FALSE(Read());
    DaemonHistory::Settle(FindDataDirectory(data()));
    EXPECT_EQ(Work(2).pages_healed, 2U);
    EXPECT_EQ(ReadFile(File()), before);
  };
  WriteFile(State() / "format", "2\n");
  lab::GiveToClusterUser(State() / "format");
  expect_untouched();
  remove(State() / "format");
  rename(State(), scratch_ / "elsewhere");
  create_directory_symlink(scratch_ / "elsewhere", State());
  expect_untouched();
}

}  // namespace
}  // namespace clogfs::test
