// The WAL reader on what real servers write, on each version.

#include "clogengine/pg/wal/recent_wal.h"
#include "clogengine/pg/wal/wal_reader.h"
#include "iosched/linux_disk.h"
#include "tests/clogengine/audit/audit_fixture.h"

namespace clogfs::test {
namespace {

ControlFile ControlOf(const rig::Cluster& cluster) {
  return ParseControlFile(ReadFile(cluster.data() / "global/pg_control"),
                          cluster.postgres().version)
      .value();
}

WalOutcomes OutcomesOf(const rig::Cluster& cluster) {
  return OutcomesSinceCheckpoint(*OpenLinuxDirectory(cluster.data()), cluster.postgres().version,
                                 ControlOf(cluster));
}

Xid CommitARow(const rig::Cluster& cluster) {
  return cluster.Connect().Number("insert into burnt values (0) returning xmin");
}

// The records from the redo point on. Their bodies are not kept.
std::vector<WalRecord> RecordsOf(const rig::Cluster& cluster) {
  const ControlFile control = ControlOf(cluster);
  WalReader reader(OwnWal(*OpenLinuxDirectory(cluster.data()), cluster.postgres().version), control,
                   control.timeline);
  reader.Seek(control.redo);
  std::vector<WalRecord> records;
  while (const std::optional<WalRecord> record = reader.Next()) {
    records.push_back({record->start, record->end, record->previous, record->xid});
  }
  return records;
}

constexpr uint64_t kWalFileBytes = 16 * kMiB;

Path WalFileOf(const rig::Cluster& cluster, WalLocation location) {
  return cluster.WalFolder() / fmt::format("00000001{:016X}", location / kWalFileBytes);
}

TEST_P(Audit, TheWalGivesEveryOutcomeSinceTheCheckpointAndNoneBeyondABreak) {
  cluster().Start();
  Burn(1);
  rig::Connection session = cluster().Connect();
  const Xid before = CommitARow(cluster());
  const Xid on_disk = session.Number("begin; insert into burnt values (0) returning xmin");
  session.Query("prepare transaction 'early'");
  session.Query("checkpoint");
  std::map<Xid, std::string> expected = {{before, ""}, {on_disk, "prepared"}};
  for (const auto& [endings, outcome] : std::vector<std::pair<Names, std::string>>{
           {{"commit"}, "committed"},
           {{"rollback"}, "aborted"},
           {{"prepare transaction 'a'", "commit prepared 'a'"}, "committed"},
           {{"prepare transaction 'b'", "rollback prepared 'b'"}, "aborted"},
           {{"prepare transaction 'c'"}, "prepared"}}) {
    // Dropping a table gives the record every optional part.
    const Xid xid = session.Number("begin; create table gone (n int); select txid_current()");
    session.Query(Subtransactions(2500) + "; drop table gone");
    for (const std::string& ending : endings) session.Query(ending);
    expected[xid] = outcome;
    expected[xid + 1] = expected[xid + 2500] = outcome == "prepared" ? "" : outcome;
  }
  session.Query(version() < kPostgres10 ? "select pg_switch_xlog()" : "select pg_switch_wal()");
  const Xid next_to_last = CommitARow(cluster());
  const Xid last = CommitARow(cluster());
  expected[last] = "committed";
  cluster().Kill();

  const WalOutcomes outcomes = OutcomesOf(cluster());
  ASSERT_TRUE(outcomes.readable);
  for (const auto& [xid, outcome] : expected) {
    EXPECT_EQ(outcomes.committed.Contains(xid), outcome == "committed") << xid;
    EXPECT_EQ(outcomes.aborted.Contains(xid), outcome == "aborted") << xid;
    EXPECT_EQ(outcomes.prepared.contains(xid), outcome == "prepared") << xid;
  }

  const std::vector<WalRecord> records = RecordsOf(cluster());
  const WalLocation spot = std::ranges::find(records, next_to_last, &WalRecord::xid)->start + 30;
  FlipBit(WalFileOf(cluster(), spot), spot % kWalFileBytes);
  EXPECT_TRUE(OutcomesOf(cluster()).readable);
  EXPECT_FALSE(OutcomesOf(cluster()).committed.Contains(last));

  WriteFile(data() / "standby.signal", "");
  EXPECT_TRUE(OutcomesOf(cluster()).readable);
  EXPECT_TRUE(OutcomesOf(cluster()).committed.Empty()) << "recovery may stop at a target";

  FlipBit(WalFileOf(cluster(), records.front().start), 24);
  EXPECT_FALSE(OutcomesOf(cluster()).readable) << "the file is another cluster's";
  remove_all(cluster().WalFolder());
  EXPECT_FALSE(OutcomesOf(cluster()).readable);
}

TEST_P(Audit, TheWalIsFollowedPastARecordThatACrashCutShort) {
  if (version() < kPostgres13) return;  // Only late minor releases of those mark the place.
  cluster().Start();
  Burn(1);
  cluster().Connect().Query("checkpoint");
  cluster().Connect().Query("select pg_logical_emit_message(true, '', repeat('x', 20000000))");
  cluster().Kill();
  const std::vector<WalRecord> records = RecordsOf(cluster());
  remove(WalFileOf(cluster(), records.back().start));
  cluster().KeepWal();
  const Bytes before_recovery = ReadFile(Control());
  cluster().Start();
  const Xid after = CommitARow(cluster());
  cluster().Kill();
  WriteFile(Control(), before_recovery);
  EXPECT_TRUE(OutcomesOf(cluster()).committed.Contains(after));
}

TEST_P(Audit, TheWalIsFollowedOntoTheTimelineOfAPromotion) {
  cluster().Start();
  Burn(1);
  rig::Cluster standby(cluster().postgres(), scratch_ / "standby");
  standby.InitializeAsStandbyOf(cluster());
  standby.Start();
  const Xid inherited = CommitARow(cluster());
  cluster().Stop();
  const Bytes before_promotion = ReadFile(standby.data() / "global/pg_control");
  Promote(standby);
  const Xid own = CommitARow(standby);
  standby.Kill();
  // As it is until the first checkpoint on the new timeline is complete.
  ControlFile control = ParseControlFile(before_promotion, version()).value();
  control.min_recovery_timeline = 2;
  const WalOutcomes outcomes =
      OutcomesSinceCheckpoint(*OpenLinuxDirectory(standby.data()), version(), control);
  EXPECT_TRUE(outcomes.committed.Contains(inherited));
  EXPECT_TRUE(outcomes.committed.Contains(own));
}

}  // namespace
}  // namespace clogfs::test
