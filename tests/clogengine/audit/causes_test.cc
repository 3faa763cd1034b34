// The causes of "could not access status of transaction" other than damage, on each version.

#include "tests/clogengine/audit/audit_fixture.h"

namespace clogfs::test {
namespace {

std::string ErrorOf(rig::Connection session, const std::string& sql) {
  try {
    session.Query(sql);
    return "";
  } catch (const rig::SqlError& error) {
    return error.what();
  }
}

TEST_P(Audit, ALostFileOfPgSubtransIsSaidToNeedOnlyARestart) {
  cluster().Start();
  Burn(1);
  rig::Connection running = cluster().Connect();
  const std::string xid = running.Value("begin; select txid_current()");
  running.Query(Subtransactions(100));
  cluster().Connect().Query("checkpoint");
  EXPECT_EQ(Findings(0), Names{});
  remove(data() / "pg_subtrans/0000");
  EXPECT_EQ(Findings(0), Names{"transient pg_subtrans/0000"});
  EXPECT_TRUE(Mentions(Clogfs({"explain", xid}).out, "restart the server"));
  EXPECT_TRUE(
      Mentions(Clogfs({"repair", "--segment", "pg_subtrans/0000"}).err, "restart the server"));
  cluster().Stop();
  cluster().Start();
  EXPECT_EQ(Findings(0), Names{});
}

TEST_P(Audit, ANotificationThatOutlivesItsSegmentIsSaidToNeedOnlyARestart) {
  FastForward(kXidsPerSegment - 500);
  cluster().Start();
  rig::Connection listener = cluster().Connect();
  listener.Query("listen news");
  listener.Query("begin");
  const std::string xid = cluster().Connect().Value(
      "select txid_current(), count(pg_notify('news', n || repeat('x', 4000))) from "
      "generate_series(1, 100) n");
  Burn(1000);
  Freeze();
  ASSERT_FALSE(exists(Xact() / "0000"));
  const std::string error = ErrorOf(cluster().Connect(), "listen news");
  // Minor releases since November 2025 freeze the queue.
  if (error.empty()) return;
  EXPECT_TRUE(Mentions(error, " status of transaction " + xid));
  EXPECT_TRUE(Mentions(testing::PrintToString(Findings(0)), "transient pg_notify/0000"));
  EXPECT_TRUE(Mentions(Clogfs({"explain", xid}).out, "Restart the server"));
  EXPECT_TRUE(
      Mentions(Clogfs({"repair", "--segment", XactFile("0000")}).out, "Restart the server"));
  cluster().Stop();
  cluster().Start();
  EXPECT_EQ(ErrorOf(cluster().Connect(), "listen news"), "");
  EXPECT_EQ(Findings(0), Names{});
}

TEST_P(Audit, WhatIsBroughtBackFromBeforeATruncationIsNamed) {
  FastForward(kXidsPerSegment - 500);
  cluster().Configure({{"wal_level", "logical"}});
  cluster().Start();
  const bool has_slot = version() >= kPostgres10;  // Its plugin is in every installation.
  if (has_slot)
    cluster().Connect().Query("select pg_create_logical_replication_slot('old', 'pgoutput')");
  const std::string xid = cluster().Connect().Value("select txid_current() + 1");
  cluster().Connect().Query("begin; select txid_current(); prepare transaction 'old'");
  cluster().Connect().Query("checkpoint");
  const std::string prepared = "pg_twophase/" + NamesIn(data() / "pg_twophase").at(0);
  const Path kept = scratch_ / "kept";
  create_directory(kept);
  rig::RunOrThrow({{"cp", "-a", data() / prepared, data() / "pg_replslot", kept}});
  cluster().Connect().Query("commit prepared 'old'");
  cluster().Connect().Query("select pg_drop_replication_slot(slot_name) from pg_replication_slots");
  Burn(1000);
  Freeze();
  ASSERT_FALSE(exists(Xact() / "0000"));
  cluster().Connect().Query("update pg_class set relfrozenxid = '900' where relname = 'burnt'");
  cluster().Connect().Query("select count(*) from pg_class where relfrozenxid = '900'");
  cluster().Connect().Query(
      "update pg_database set datfrozenxid = '900' where datname = 'template1'");
  cluster().Connect().Query("select count(*) from pg_database where datfrozenxid = '900'");
  cluster().Stop();
  rig::RunOrThrow({{"cp", "-a", kept / "pg_replslot", data()}});
  const std::string warnings = Clogfs({"check"}).out;
  EXPECT_TRUE(Mentions(warnings, "the table \"burnt\""));
  EXPECT_TRUE(Mentions(warnings, "the database \"template1\""));
  EXPECT_EQ(!!Mentions(warnings, "pg_replslot/old"), has_slot);
  EXPECT_TRUE(Mentions(warnings, fmt::format("0 errors and {} warnings", has_slot ? 3 : 2)));

  rig::RunOrThrow({{"cp", "-a", kept / Path(prepared).filename(), data() / prepared}});
  EXPECT_EQ(Findings(1).at(0), "stranded " + prepared);
  EXPECT_TRUE(Mentions(Clogfs({"explain", xid}).out, prepared));
  cluster().Launch();
  EXPECT_FALSE(cluster().AwaitConnections());
  EXPECT_TRUE(Mentions(cluster().LogSinceLaunch(), " status of transaction " + xid));
}

TEST_P(Audit, AnXidFarBeyondTheWalIsInTheFutureThoughAServerRuns) {
  cluster().Start();
  Burn(1000);
  const std::string next = cluster().Connect().Value("select txid_current() + 1");
  EXPECT_EQ(Explain("5000000").at("status"), "future");
  EXPECT_EQ(Explain("5000000").at("may_lag"), false);
  EXPECT_EQ(Explain(next).at("may_lag"), true);
  cluster().Kill();
  EXPECT_EQ(Explain(next).at("status"), "future");
  EXPECT_EQ(Explain(std::to_string(std::stoi(next) - 2)).at("status"), "committed");
}

TEST_P(Audit, DoctorTakesAnErrorOfCheckForAProblem) {
  remove(Xact() / "0000");
  const json files = Ask({"doctor"}, 1).at("checks").at("files");
  EXPECT_EQ(files.at("level"), "problem");
  EXPECT_TRUE(Mentions(files.at("message"), XactFile("0000")));
}

}  // namespace
}  // namespace clogfs::test
