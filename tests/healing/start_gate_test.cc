// Damage that clogfs has no trusted copy to heal from. The native control starts on it and loses
// rows for good, since it writes what it reads into their hint bits. Under clogfs nothing starts.

#include "tests/healing/twin_fixture.h"

namespace clogfs::test {
namespace {

enum class Loss { kSegment, kPage };

class StartGate : public TwinFixture {
 protected:
  // Natively, so that any copy is no longer trusted. The WAL after the checkpoint has a commit, but
  // not that of the 100 rows.
  void RunAndCrash(rig::Cluster& twin, bool insert) {
    twin.Start();
    if (insert) twin.Connect().Query(kInsert100Rows);
    twin.Connect().Query("checkpoint");
    twin.Connect().Query("insert into ledger values (0)");
    twin.StopImmediately();
  }

  void Inflict(const rig::Cluster& twin, Loss loss) {
    const Path file = Segment(twin);
    if (loss == Loss::kSegment) {
      remove(file);
    } else {
      WriteAt(file, file_size(file) - kPageBytes, Bytes(kPageBytes, '\0'));
    }
  }

  void DamageNeverProtected(Loss loss) {
    for (rig::Cluster* twin : Twins()) {
      RunAndCrash(*twin, true);
      Inflict(*twin, loss);
    }
  }

  void ExpectTheControlToLoseTheRows() {
    native().Start();
    EXPECT_EQ(CountRows(native()), 0);
  }

  void ExpectTheWayOut(const std::string& message) {
    EXPECT_TRUE(Mentions(message, SegmentName()));
    EXPECT_TRUE(Mentions(message, "clogfs repair"));
  }

  // Each twice, since a refusal must not leave a state that vouches for the damage.
  void ExpectRunAndMountToRefuse() {
    const Listing before = ListTree(Xact());
    for (int attempt = 0; attempt < 2; ++attempt) {
      const Outcome ran =
          rig::Run({{rig::ClogfsBinary(), "run", "-D", data(), "--", "echo", "the command ran"}});
      ASSERT_EQ(ran.exit_code, 1) << ran.err;
      EXPECT_EQ(ran.out, "");
      ExpectTheWayOut(ran.err);
      const Outcome mounted = Clogfs({"mount"});
      ASSERT_EQ(mounted.exit_code, 1) << mounted.out;
      ExpectTheWayOut(mounted.err);
      EXPECT_TRUE(MountPoints().empty());
    }
    EXPECT_EQ(Differences(before, ListTree(Xact())), "");
    EXPECT_EQ(Clogfs({"check"}).exit_code, 1);
  }

  void ExpectStatusToShowTheDamage() {
    const nlohmann::json status = Status();
    EXPECT_GT(status.value("pages_damaged", 0), 0);
    std::vector<std::string> files;
    for (const auto& segment : status.value("damaged_segments", nlohmann::json::array())) {
      files.push_back(segment.at("file"));
    }
    EXPECT_EQ(files, std::vector<std::string>{SegmentName()});
  }

  // A damaged backup is restored beneath the mounts.
  void ExpectARefusalUnderStandingMounts(Loss loss) {
    const Mount mount(data());
    RunAndCrash(native(), true);
    Inflict(native(), loss);
    ASSERT_EQ(InSidecar({"rsync", "-aI", "--inplace", "--delete", "--exclude=pgsql_tmp*",
                         native().data() / "", data()})
                  .exit_code,
              0);
    ExpectTheControlToLoseTheRows();

    cluster().Launch();
    EXPECT_FALSE(cluster().AwaitConnections());
    cluster().Kill();
    EXPECT_TRUE(Mentions(ReadFile(Parts() / "daemon.log"), SegmentName()));
    EXPECT_TRUE(Mentions(Clogfs({"status"}).out, SegmentName()));
    ExpectStatusToShowTheDamage();
  }

  void ExpectAllowDamageToGoOn(Loss loss) {
    DamageNeverProtected(loss);
    ExpectTheControlToLoseTheRows();
    ASSERT_TRUE(Starts(cluster(), {"--allow-damage"}));
    ExpectStatusToShowTheDamage();
    EXPECT_EQ(CountRows(cluster()), 0);
    // It writes the damaged page, which makes it no better.
    cluster().Connect().Query("checkpoint");
    ExpectStatusToShowTheDamage();
  }

  void ExpectRepairToMendItFromTheOldCopy(Loss loss) {
    for (rig::Cluster* twin : Twins()) {
      ASSERT_TRUE(Starts(*twin));
      twin->Connect().Query(kInsert100Rows);
      twin->Stop();
      if (!IsControl(*twin)) {
        ASSERT_EQ(MountAndScrub().exit_code, 0);
      }
      RunAndCrash(*twin, false);
      Inflict(*twin, loss);
    }
    ExpectTheControlToLoseTheRows();
    ASSERT_NO_FATAL_FAILURE(ExpectRunAndMountToRefuse());

    const Outcome repaired = Clogfs({"repair", "--apply"});
    EXPECT_EQ(repaired.exit_code, 0) << repaired.out << repaired.err;
    ASSERT_TRUE(Starts(cluster()));
    EXPECT_EQ(CountRows(cluster()), 100);
  }
};

TEST_P(StartGate, RefusesAMissingSegment) {
  DamageNeverProtected(Loss::kSegment);
  ExpectTheControlToLoseTheRows();
  ExpectRunAndMountToRefuse();
}

TEST_P(StartGate, RefusesAZeroedPage) {
  DamageNeverProtected(Loss::kPage);
  ExpectTheControlToLoseTheRows();
  ExpectRunAndMountToRefuse();
}

TEST_P(StartGate, RefusesAServerUnderStandingMountsForAMissingSegment) {
  ExpectARefusalUnderStandingMounts(Loss::kSegment);
}

TEST_P(StartGate, RefusesAServerUnderStandingMountsForAZeroedPage) {
  ExpectARefusalUnderStandingMounts(Loss::kPage);
}

TEST_P(StartGate, AllowsAMissingSegmentIfToldToAndKeepsShowingIt) {
  ExpectAllowDamageToGoOn(Loss::kSegment);
}

TEST_P(StartGate, AllowsAZeroedPageIfToldToAndKeepsShowingIt) {
  ExpectAllowDamageToGoOn(Loss::kPage);
}

TEST_P(StartGate, LeadsToARepairOfASegmentLostAfterANativeStart) {
  ExpectRepairToMendItFromTheOldCopy(Loss::kSegment);
}

TEST_P(StartGate, LeadsToARepairOfAPageZeroedAfterANativeStart) {
  ExpectRepairToMendItFromTheOldCopy(Loss::kPage);
}

TEST_P(StartGate, LetsACrashedClusterThrough) {
  for (rig::Cluster* twin : Twins()) {
    RunAndCrash(*twin, true);
    ASSERT_TRUE(Starts(*twin));
    EXPECT_EQ(CountRows(*twin), 100) << twin->data();
  }
}

CLOGFS_ON_EACH_VERSION(StartGate);

}  // namespace
}  // namespace clogfs::test
