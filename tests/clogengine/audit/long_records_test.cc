// Transactions with so many subtransactions that their records in the WAL are over 1 MiB long.

#include "tests/clogengine/audit/coverage_fixture.h"

namespace clogfs::test {
namespace {

constexpr int kManySubtransactions = 270'000;

class LongRecords : public Covering {
 protected:
  // So that each long record spans segments.
  void UseSmallSegments() {
    if (version() >= kPostgres11) ResetWal({"--wal-segsize=1"});
  }

  // Leaves it open, after a checkpoint that has the 100 rows of "t".
  rig::Connection BeginAHugeTransaction() {
    cluster().KeepWal();
    StartWithAnEmptyTable();
    Sql("create table burnt (n int)");
    Commit100Rows();
    Sql("checkpoint");
    rig::Connection session = cluster().Connect();
    session.Query("begin; " + Subtransactions(kManySubtransactions));
    last_child_ = session.Value("savepoint s; insert into t values (0) returning xmin");
    return session;
  }

  void ExpectHealingAtMount() {
    remove(XactSegment());
    const VisibleMount mount(data());
    EXPECT_GT(mount.Count("pages_healed"), 0U) << mount.said();
    EXPECT_EQ(Answer(kCountRows), "101");
  }

  void ExpectTheWalAloneToProveTheCommit() {
    remove_all(State());
    remove(XactSegment());
    EXPECT_EQ(At(Report({"explain", last_child_}, 1), "/status"), "committed");
    Report({"repair", "--apply"}, 0);
    EXPECT_EQ(Answer("select count(*) from burnt"), std::to_string(kManySubtransactions));
  }

  std::string last_child_;
};

class LongRecordsOnce : public LongRecords {};

CLOGFS_ON_EACH_VERSION(LongRecords);
CLOGFS_ON_ONE_VERSION(LongRecordsOnce);

TEST_P(LongRecordsOnce, ALongCommitIsReadByHealingExplainAndRepair) {
  {
    const VisibleMount mount(data());
    ASSERT_TRUE(BecomesProtected(mount));
    BeginAHugeTransaction().Query("commit");
    cluster().Kill();
  }
  EXPECT_EQ(At(Report({"explain", last_child_}, 0), "/status"), "committed");
  ExpectHealingAtMount();
  ExpectTheWalAloneToProveTheCommit();
}

TEST_P(LongRecords, ALongPreparedTransactionIsReadAcrossSegmentsBeforeAndAfterItsCommit) {
  UseSmallSegments();
  {
    const VisibleMount mount(data());
    ASSERT_TRUE(BecomesProtected(mount));
    BeginAHugeTransaction().Query("prepare transaction 'p'");
    Sql("checkpoint");
    EXPECT_EQ(At(Report({"explain", last_child_}, 0), "/status"), "in progress");
    Sql("commit prepared 'p'");
    cluster().Kill();
  }
  ExpectHealingAtMount();
  ExpectTheWalAloneToProveTheCommit();
}

}  // namespace
}  // namespace clogfs::test
