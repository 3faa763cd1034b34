// impact on real clusters.

#include "clogengine/base/encoding.h"
#include "tests/clogengine/audit/rescue_fixture.h"

namespace clogfs::test {
namespace {

TEST_P(Rescuing, ImpactCountsTheRowsThatNeedALookupAndNamesTheirTables) {
  rig::MakeClusterFolder(scratch_ / "tablespace");
  cluster().Start();
  Sql(fmt::format("create tablespace s location '{}'", (scratch_ / "tablespace").native()));
  CommitHintedRows("seen");
  Sql(R"(create schema "my ""own"""; create table "my ""own"""."Öl's" (n int) tablespace s;)"
      "create unlogged table loose (t text); alter table loose alter t set storage external;"
      "create table locked (id int primary key, n int); insert into locked values (1, 1), (2, 2)");
  Sql("vacuum full pg_class");
  const std::string xid = cluster().Connect().Value(
      R"(insert into "my ""own"""."Öl's" select generate_series(1, 300) returning xmin)");
  Sql("insert into loose values (repeat('x', 5000))");
  rig::Connection locker = cluster().Connect();
  locker.Query("begin; select * from locked for key share");
  const std::string updater =
      cluster().Connect().Value("update locked set n = 0 where id = 1 returning xmin");
  locker.Query("commit");
  cluster().Stop();

  EXPECT_EQ(Ask({"impact"}, 0).at("relations"), json::array());
  const json of_xid = Ask({"impact", "--xid", xid}, 0).at("relations");
  ASSERT_EQ(of_xid.size(), 1U);
  EXPECT_EQ(of_xid[0].at("database"), "postgres");
  EXPECT_EQ(of_xid[0].at("schema"), "my \"own\"");
  EXPECT_EQ(of_xid[0].at("name"), "Öl's");
  EXPECT_EQ(of_xid[0].at("rows"), 300);
  EXPECT_EQ(of_xid[0].at("ctids").at(1), "(0,2)");
  EXPECT_EQ(RelationIn(Ask({"impact", "--xid", updater}, 0), "locked").at("rows"), 2);
  EXPECT_EQ(RelationIn(Ask({"impact", "--segment", FirstFile(Members())}, 0), "locked").at("rows"),
            1);

  remove(XactSegment());
  const std::string before = Fingerprint();
  const json of_damage = Ask({"impact"}, 1);
  EXPECT_EQ(Fingerprint(), before);
  EXPECT_EQ(of_damage.at("damaged_files"), json::array({XactFile("0000")}));
  EXPECT_EQ(RelationIn(of_damage, "Öl's").at("rows"), 300);
  EXPECT_EQ(RelationIn(of_damage, "loose").at("rows"), 1);
  EXPECT_EQ(RelationIn(of_damage, "seen").at("rows"), 0);
  EXPECT_TRUE(Mentions(Clogfs({"impact"}).out, R"((the long values of "public"."loose"))"));
}

TEST_P(RescuingOnce, ARowThatNamesAnXidThatNeverWasGetsACallThatWorks) {
  const std::string table = R"("it's a \ ""table""")";
  cluster().Start();
  Sql("create table " + table + " as select generate_series(1, 5) n");
  const Path file =
      data() / cluster().Connect().Value(
                   "select pg_relation_filepath(oid) from pg_class where relname like 'it''s%'");
  cluster().Stop();
  const Bytes page = ReadFile(file);
  const size_t third_row = GetAt<uint16_t>(page, 24 + 2 * 4) & 0x7FFF;
  WriteAt(file, third_row, Bytes("\0\0\0\x30", 4));
  WriteAt(file, kPageBytes, Noise(kPageBytes, 1));

  const json report = Ask({"impact"}, 1);
  EXPECT_TRUE(Mentions(report.at("skipped").at(0).at("message"), "block 1 of"));
  const json relation = report.at("relations").at(0);
  EXPECT_EQ(relation.at("damaged_ctids"), json::array({"(0,3)"}));
  EXPECT_TRUE(Mentions(Clogfs({"impact"}).out, relation.at("kill_call")));
  if (version() < kPostgres14) return;
  resize_file(file, kPageBytes);
  cluster().Start();
  EXPECT_EQ(cluster().Connect().Value("select sum(n) from " + table), "12");
  Sql("create extension pg_surgery");
  Sql(relation.at("freeze_call"));
  EXPECT_EQ(cluster().Connect().Value("select sum(n) from " + table), "15");
  Sql(relation.at("kill_call"));
  Sql("vacuum freeze " + table);
  EXPECT_EQ(cluster().Connect().Value("select sum(n) from " + table), "12");
}

}  // namespace
}  // namespace clogfs::test
