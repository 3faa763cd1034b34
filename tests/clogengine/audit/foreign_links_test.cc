// A repair of a copy must not reach the original through a link.

#include "tests/clogengine/audit/coverage_fixture.h"

namespace clogfs::test {
namespace {

class ForeignLinks : public Covering {
 protected:
  Path Copy(const char* how = "-a") const {
    Path copy = scratch_ / "copy";
    rig::RunOrThrow({{"cp", how, data(), copy}});
    return copy;
  }

  // Returns the tablespace's folder.
  Path MisjudgeRowsInATablespace() {
    cluster().Start();
    Path tablespace = MakeTablespace();
    StartWithAnEmptyTable("tablespace s");
    Misjudge(100);
    return tablespace;
  }

  // Returns where the link leads.
  Path LinkXactAndLoseItsSegment() {
    StartWithAnEmptyTable();
    Commit100Rows();
    cluster().Stop();
    Path folder = scratch_ / "elsewhere";
    rename(Xact(), folder);
    create_directory_symlink(folder, Xact());
    remove(XactSegment());
    return folder;
  }

  void ExpectARefusal(const Names& command, const Path& copy, const Path& shared) const {
    const Listing shared_before = ListTree(shared);
    const Listing own_before = ListTree(copy / "global");
    const std::string text = Told(command, 1, copy);
    EXPECT_EQ(Differences(shared_before, ListTree(shared)), "");
    EXPECT_EQ(Differences(own_before, ListTree(copy / "global")), "");
    EXPECT_TRUE(Mentions(text, "--own-links"));
  }

  std::string RowsIn(const Path& folder) {
    rig::Cluster other(cluster().postgres(), scratch_ / "other", folder);
    other.Start();
    return other.Connect().Value(kCountRows);
  }

  const Names mend_hints_ = {"repair", "--hints", "--apply"};
};

CLOGFS_ON_ONE_VERSION(ForeignLinks);

TEST_P(ForeignLinks, ACopyIsNotRepairedThroughTheOriginalsTablespaceButTheOriginalIs) {
  const Path tablespace = MisjudgeRowsInATablespace();
  ExpectARefusal(mend_hints_, Copy(), tablespace);
  Report(mend_hints_, 0);
  EXPECT_EQ(Answer(kCountRows), "100");
}

TEST_P(ForeignLinks, ACopyIsNotRepairedThroughTheTablespaceOfARunningOriginal) {
  const Path tablespace = MisjudgeRowsInATablespace();
  const Path copy = Copy();
  // So only the server's open files tell whose the tablespace is.
  remove(copy / "postmaster.opts");
  cluster().Start();
  rig::Connection session = cluster().Connect();
  session.Query(kCountRows);
  ExpectARefusal(mend_hints_, copy, tablespace);
}

TEST_P(ForeignLinks, ACopyGetsNoSqlThatWouldRemoveTheOriginalsNewerRows) {
  cluster().Start();
  MakeTablespace();
  StartWithAnEmptyTable("tablespace s");
  cluster().Stop();
  const Path copy = Copy();
  cluster().Start();
  Commit100Rows();
  cluster().Stop();
  const std::string text = Told({"impact"}, 1, copy);
  EXPECT_TRUE(Mentions(text, "may be another cluster's"));
  EXPECT_FALSE(Mentions(text, "heap_force"));
}

TEST_P(ForeignLinks, ARepairIsNotUndoneInACopyThroughTheOriginalsTablespace) {
  const Path tablespace = MisjudgeRowsInATablespace();
  Report(mend_hints_, 0);
  ExpectARefusal({"repair", "--undo", "--apply"}, Copy(), tablespace);
  EXPECT_EQ(Answer(kCountRows), "100");
}

TEST_P(ForeignLinks, ACopyIsNotRepairedThroughTheOriginalsStatusFolderButTheOriginalIs) {
  const Path folder = LinkXactAndLoseItsSegment();
  ExpectARefusal({"repair", "--apply"}, Copy(), folder);
  Report({"repair", "--apply"}, 0);
  EXPECT_EQ(Answer(kCountRows), "100");
}

TEST_P(ForeignLinks, ACopyIsNotRepairedThroughTheOriginalsWalFolder) {
  cluster().MoveWal(scratch_ / "wal");
  StartWithAnEmptyTable();
  Commit100Rows();
  cluster().Stop();
  const Path copy = Copy();
  remove(copy / XactFile("0000"));
  remove_all(scratch_ / "wal/archive_status");
  ExpectARefusal({"repair", "--apply"}, copy, scratch_ / "wal");
}

TEST_P(ForeignLinks, ACopyOfHardLinksIsNotRepairedInPlace) {
  StartWithAnEmptyTable();
  Misjudge(100);
  ExpectARefusal(mend_hints_, Copy("-al"), data() / "base");
}

TEST_P(ForeignLinks, WhoeverSaysThatTheLinksAreTheCopysOwnIsBelieved) {
  MisjudgeRowsInATablespace();
  const Path copy = Copy();
  Report({"repair", "--hints", "--apply", "--own-links"}, 0, copy);
  EXPECT_EQ(RowsIn(copy), "100");
}

TEST_P(ForeignLinks, ACopyThatWasGivenATablespaceOfItsOwnIsRepaired) {
  const Path tablespace = MisjudgeRowsInATablespace();
  const Path copy = Copy();
  rig::RunOrThrow({{"cp", "-a", tablespace, scratch_ / "own"}});
  const Path link = copy / "pg_tblspc" / NamesIn(copy / "pg_tblspc").at(0);
  remove(link);
  create_directory_symlink(scratch_ / "own", link);
  Report(mend_hints_, 0, copy);
  EXPECT_EQ(RowsIn(copy), "100");
  EXPECT_EQ(Answer(kCountRows), "0");
}

TEST_P(ForeignLinks, AClusterThatWasJustMovedIsRepairedThroughItsLinks) {
  MisjudgeRowsInATablespace();
  const Path moved = scratch_ / "moved";
  rename(data(), moved);
  Report(mend_hints_, 0, moved);
  EXPECT_EQ(RowsIn(moved), "100");
}

}  // namespace
}  // namespace clogfs::test
