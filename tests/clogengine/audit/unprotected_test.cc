// What check finds with no checksums, on each version.

#include "tests/clogengine/audit/audit_fixture.h"

namespace clogfs::test {
namespace {

const Bytes kBlankPage(kPageBytes, '\0');

TEST_P(Audit, AHoleThatACheckpointLeavesIsAnErrorUnderTheServerAndAfterIt) {
  FastForward(kXidsPerPage - 500);
  cluster().Start();
  const std::string xid = CommitHintedRows("early");
  Burn(1000);
  cluster().Connect().Query("checkpoint");
  Burn(1);
  remove(Xact() / "0000");
  cluster().Connect().Query("checkpoint");
  for (const bool running : {true, false}) {
    EXPECT_EQ(Findings(1), Names{"zeroed " + XactFile("0000")});
    EXPECT_EQ(Ask({"explain", xid}, 1).at("status"), "committed");
    if (running) cluster().Stop();
  }
  Ask({"repair", "--apply"}, 0);
  EXPECT_EQ(Findings(0), Names{});
}

TEST_P(Audit, TheWalAndAHintedRowAreEachEnoughOfAWitness) {
  FastForward(kXidsPerPage + 100);
  const auto with_page_zeroed = [&](int exit_code) {
    const Bytes good = ReadFile(Xact() / "0000");
    WriteAt(Xact() / "0000", 2 * kPageBytes, kBlankPage);
    const Names findings = Findings(exit_code);
    WriteFile(Xact() / "0000", good);
    return findings;
  };
  rig::MakeClusterFolder(scratch_ / "tablespace");
  cluster().Start();
  cluster().Connect().Query(
      fmt::format("create tablespace s location '{}'", (scratch_ / "tablespace").native()));
  cluster().Connect().Query("create table t (n int) tablespace s");
  cluster().Stop();
  ResetWal(
      {"-x", std::to_string(2 * kXidsPerPage), "-c", fmt::format("{0},{0}", 2 * kXidsPerPage)});
  cluster().Start();
  cluster().Connect().Query("insert into t values (1)");
  cluster().Stop();
  EXPECT_EQ(with_page_zeroed(1), Names{"zeroed " + XactFile("0000")});

  cluster().Start();
  ForgetOldWal();
  cluster().Stop();
  EXPECT_EQ(with_page_zeroed(0), Names{"blank " + XactFile("0000")});

  cluster().Start();
  cluster().Connect().Query("select * from t");
  ForgetOldWal();
  cluster().Kill();
  EXPECT_EQ(with_page_zeroed(1), Names{"zeroed " + XactFile("0000")});
}

TEST_P(Audit, AnOldFileInPlaceOfTheRightOneIsAnErrorIfARowTellsOfWhatItLacks) {
  const Bytes old_file = ReadFile(Xact() / "0000");
  FastForward(kXidsPerSegment - 500);
  cluster().Start();
  CommitHintedRows("early");
  Burn(1000);
  ForgetOldWal();
  cluster().Stop();
  WriteFile(Xact() / "0000", old_file);
  EXPECT_EQ(Findings(1), Names{"short " + XactFile("0000")});
}

TEST_P(Audit, BlankPagesOfMultixactsAreErrors) {
  cluster().Start();
  const Workload workload(cluster(), "a");
  for (const bool wal_tells : {true, false}) {
    if (!wal_tells) {
      cluster().Start();
      ForgetOldWal();
    }
    cluster().Stop();
    for (const Slru slru : {Offsets(), Members()}) {
      const Bytes good = ReadFile(data() / FirstFile(slru));
      WriteFile(data() / FirstFile(slru), kBlankPage);
      EXPECT_EQ(Findings(1), Names{"zeroed " + PathOf({slru, 0}, version())}) << wal_tells;
      WriteFile(data() / FirstFile(slru), good);
    }
  }
}

TEST_P(Audit, ABlankPageOfMembersInABackupIsAnError) {
  cluster().Start();
  Workload(cluster(), "a").CommitPrepared(cluster());
  const Path backup = Backup("backup");
  Findings(0, backup);
  WriteFile(backup / FirstFile(Members()), kBlankPage);
  EXPECT_EQ(Findings(1, backup), Names{"zeroed " + FirstFile(Members())});
}

TEST_P(Audit, GarbageInAnySlruIsAnError) {
  cluster().Start();
  const Workload workload(cluster(), "a");
  cluster().Stop();
  for (const Slru slru : SlrusOf(version())) {
    const Path file = data() / FirstFile(slru);
    const Bytes good = ReadFile(file);
    for (const Bytes& garbage : {Noise(good.size(), 1), Bytes(good.size(), '\xFF')}) {
      WriteFile(file, garbage);
      EXPECT_EQ(Findings(1), Names{"impossible " + PathOf({slru, 0}, version())});
    }
    WriteFile(file, good);
  }
  EXPECT_EQ(Findings(0), Names{});
}

TEST_P(Audit, AnOldCatalogShowsThatAPageWasInUseAndRepairsIt) {
  FastForward(3 * kXidsPerPage + 100);
  const Workload workload = Protect();
  cluster().Start();
  cluster().Stop();
  const Bytes good = ReadFile(Xact() / "0000");
  WriteAt(Xact() / "0000", kPageBytes, kBlankPage + Noise(kPageBytes, 1));
  EXPECT_EQ(Findings(1), (Names{"impossible " + XactFile("0000"), "zeroed " + XactFile("0000")}));
  Ask({"repair", "--apply"}, 0);
  EXPECT_TRUE(ReadFile(Xact() / "0000") == good);
}

TEST_P(Audit, EveryDirectoryThatACopyDroppedIsNamedAndMadeAgain) {
  const Workload workload = Protect();
  remove_all(Xact());
  remove_all(data() / "pg_multixact");
  std::istringstream dropped(rig::RunOrThrow(
      {.command = {"find", ".", "-type", "d", "-empty", "!", "-path", "./global/*", "!", "-path",
                   "./base/*", "!", "-name", "pg_logical", "-printf", "%P\n"},
       .directory = data()}));
  Names folders = {SlruPath(Slru::kXact, version()), "pg_multixact/offsets",
                   "pg_multixact/members"};
  for (std::string folder; std::getline(dropped, folder);) {
    remove(data() / folder);
    folders.push_back(folder);
  }
  remove(data() / "pg_logical/replorigin_checkpoint");
  remove_all(data() / "pg_logical");
  const std::string report = Clogfs({"check"}).out;
  for (const std::string& folder : folders) {
    EXPECT_TRUE(Mentions(report, "\"" + folder + "\" is missing"));
  }
  EXPECT_TRUE(Mentions(Clogfs({"repair"}).out, "restore: page 0 of \"" + XactFile("0000")));
  EXPECT_FALSE(exists(Xact()));
  Ask({"repair", "--apply"}, 0);
  EXPECT_EQ(Findings(0), Names{});
  EXPECT_TRUE(workload.HoldsOnceStarted(cluster()));
}

TEST_P(AuditAtRest, ADirectoryIsNotMadeWhereAnEmptyOneWouldHideALoss) {
  remove_all(cluster().WalFolder());
  remove(data() / "pg_twophase");
  create_symlink(scratch_ / "unmounted", data() / "pg_twophase");
  EXPECT_EQ(Findings(1),
            (Names{"missing " + cluster().WalFolder().filename().native(), "missing pg_twophase"}));
  EXPECT_EQ(Ask({"repair", "--apply"}, 1).at("applied"), false);
}

}  // namespace
}  // namespace clogfs::test
