// repair --hints, after a real server has read a wrong page.

#include "clogengine/state/state_paths.h"
#include "tests/clogengine/audit/rescue_fixture.h"

namespace clogfs::test {
namespace {

// Each table has a transaction of its own that the server will take for aborted.
constexpr std::array<std::pair<const char*, const char*>, 9> kMisjudged = {{
    {"plain",
     "insert into plain values (3, 0); update plain set n = 1 where id = 1; delete from plain "
     "where id = 2"},
    {"free_key", "insert into free_key values (3, 1)"},
    {"taken_key", "insert into taken_key values (3, 1)"},
    {"forked", "update forked set n = 1 where id = 1"},
    {"pruned", "update pruned set n = 1 where id = 1"},
    {"whole", "update whole set n = 1 where id = 1; savepoint s; insert into unread values (3, 1)"},
    {"unread", "select"},
    {"by_text", "insert into by_text values (3, 1, 'taken')"},
    {"by_expression", "insert into by_expression values (3, 1, 'Taken')"},
}};

TEST_P(Rescuing, RowsComeBackUnlessThatWouldLoseOneOrDoubleAKey) {
  cluster().Start();
  for (const auto& [table, change] : kMisjudged) {
    Sql(fmt::format("create table {0} (id int, n int); insert into {0} values (1, 0), (2, 0)",
                    table));
  }
  Sql("alter table free_key add primary key (id); alter table taken_key add primary key (id);"
      "alter table by_text add t text unique; alter table by_expression add t text;"
      "create unique index on by_expression (lower(t))");
  Sql("vacuum freeze");
  cluster().Stop();
  const Bytes old_file = ReadFile(XactSegment());
  cluster().Start();
  for (const auto& [table, change] : kMisjudged) Sql(fmt::format("begin; {}; commit", change));
  cluster().Stop();
  WriteFile(XactSegment(), old_file);

  const auto rows_of = [&](const std::string& table) {
    return cluster().Connect().Value("select string_agg(id || ':' || n, ' ' order by id, n) from " +
                                     table);
  };
  cluster().Start();
  for (const char* table : {"plain", "free_key", "pruned"}) EXPECT_EQ(rows_of(table), "1:0 2:0");
  Sql("insert into free_key values (4, 2); insert into taken_key values (3, 2);"
      "update forked set n = 2 where id = 1; update whole set n = 2 where id = 1;"
      "insert into by_text values (4, 2, 'taken'); insert into by_expression values (4, 2, "
      "'tAKEN')");

  cluster().Stop();
  const Path pruned = data() / Answer("select pg_relation_filepath('pruned')");
  // As pruning leaves the new version.
  WriteAt(pruned, 24 + 2 * 4, Bytes("\0\x80\1\0", 4));
  const bool has_checksums = version() >= kPostgres18;
  if (has_checksums) rig::RunOrThrow(cluster().Tool("pg_checksums", {"--disable", "-N", data()}));
  if (has_checksums) rig::RunOrThrow(cluster().Tool("pg_checksums", {"--enable", "-N", data()}));

  EXPECT_TRUE(Mentions(Clogfs({"repair"}).out, "Add --hints"));
  const Listing before = ListTree(data() / "base");
  const json report = Ask({"repair", "--hints", "--apply"}, 1);
  EXPECT_EQ(report.at("leftovers").size(), 10U) << "seven are held, and three harmed" << report;
  const Listing after = ListTree(data() / "base");
  EXPECT_EQ(Actions(Ask({"repair", "--hints", "--apply"}, 0)), Names{});
  Ask({"check", "--deep"}, 0);
  Ask({"repair", "--undo", "--apply"}, 0);
  EXPECT_EQ(Differences(before, ListTree(data() / "base")), "");
  Ask({"repair", "--hints", "--apply"}, 1);
  EXPECT_EQ(Differences(after, ListTree(data() / "base")), "");

  cluster().Start();
  const std::map<std::string, std::string> expected = {
      {"plain", "1:1 3:0"},  {"free_key", "1:0 2:0 3:1 4:2"}, {"taken_key", "1:0 2:0 3:2"},
      {"forked", "1:2 2:0"}, {"pruned", "1:0 2:0"},           {"whole", "1:2 2:0"},
      {"unread", "1:0 2:0"}, {"by_text", "1:0 2:0 4:2"},      {"by_expression", "1:0 2:0 4:2"}};
  for (const auto& [table, rows] : expected) EXPECT_EQ(rows_of(table), rows) << table;
  Sql("reindex database postgres");
  Sql("vacuum freeze");
  cluster().Stop();
  EXPECT_TRUE(Mentions(Clogfs({"repair", "--undo", "--apply"}).out, "has changed since"));
}

TEST_P(Rescuing, RowsThatAFileOfCommitsRevivedGoAgainEvenFromAnIndexOnlyScan) {
  // From 16, VACUUM would freeze each page that it logs whole, which nothing can take back.
  cluster().Configure({{"full_page_writes", "off"}});
  cluster().Start();
  Sql("create table t (id int primary key); insert into t select generate_series(1, 2000)");
  Sql("begin; insert into t select generate_series(2001, 2500); rollback");
  cluster().Stop();
  WriteFile(XactSegment(), Bytes(kSegmentBytes, kFourCommits));
  const std::string by_index =
      "set enable_seqscan = off; set enable_bitmapscan = off; select count(*) from t where id > 0";
  cluster().Start();
  Sql("vacuum t");
  EXPECT_EQ(cluster().Connect().Value(by_index), "2500");
  cluster().Stop();

  EXPECT_TRUE(Mentions(Clogfs({"check", "--deep"}).out, "contradicted by the hint bits"));
  EXPECT_TRUE(Mentions(Clogfs({"repair", "--hints", "--apply"}).out, "REINDEX"));
  EXPECT_EQ(Ask({"check", "--deep"}, 0).at("findings"), json::array());
  cluster().Start();
  EXPECT_EQ(cluster().Connect().Value(by_index), "2000");
  EXPECT_EQ(cluster().Connect().Value("select count(*) from t"), "2000");
}

TEST_P(RescuingOnce, ARowThatOnlyItsOwnAbortedTransactionSawIsNotMissed) {
  cluster().Start();
  Sql("create table t (n int); insert into t values (0)");
  rig::Connection session = cluster().Connect();
  session.Query("begin; update t set n = 1; savepoint s");
  const auto inner = static_cast<Xid>(session.Number("update t set n = 2 returning xmin::text"));
  session.Query("rollback");
  Sql("vacuum t");
  cluster().Stop();
  Bytes file = ReadFile(XactSegment());
  file.at(inner / 4) = static_cast<char>(file.at(inner / 4) ^ 3 << inner % 4 * 2);  // Committed.
  WriteFile(XactSegment(), file);

  const json report = Ask({"repair", "--apply"}, 0);
  EXPECT_EQ(Actions(report), Names{"rebuild pg_xact/0000"});
  cluster().Start();
  EXPECT_EQ(cluster().Connect().Value("select string_agg(n::text, ' ') from t"), "0");
}

TEST_P(RescuingOnce, OneCommandMendsAFileOfZerosAndItsHintsEvenIfItIsInterrupted) {
  cluster().Start();
  Sql("create table t (n int)");
  Sql("vacuum freeze");
  Sql("insert into t values (1), (2)");
  cluster().Stop();
  WriteFile(XactSegment(), Bytes(kSegmentBytes, '\0'));
  ASSERT_EQ(Answer("select count(*) from t"), "0");
  const Listing before = ListTree(data() / "base");

  Ask({"repair", "--hints", "--apply"}, 0);
  ASSERT_TRUE(remove(data() / "global" / PathOf(StatePart::kUndo) / "finished"));
  const std::string again = Clogfs({"repair", "--hints", "--apply"}).out;
  EXPECT_TRUE(Mentions(again, "interrupted repair of the hints in \"public\".\"t\""));
  EXPECT_TRUE(Mentions(again, "REINDEX"));
  EXPECT_EQ(Actions(Ask({"repair"}, 0)), Names{});
  Ask({"repair", "--undo", "--apply"}, 0);
  EXPECT_EQ(Differences(before, ListTree(data() / "base")), "");
  Ask({"repair", "--hints", "--apply"}, 0);
  EXPECT_EQ(Answer("select count(*) from t"), "2");
}

TEST_P(RescuingOnce, HintsThatAMadeUpFileLeftProveNothing) {
  cluster().Start();
  Sql("create table t (n int)");
  Sql("begin; insert into t values (1); rollback");
  cluster().Stop();
  const Bytes good = ReadFile(XactSegment());
  WriteFile(XactSegment(), Bytes(kSegmentBytes, kFourCommits));
  cluster().Start();
  EXPECT_EQ(cluster().Connect().Value("select count(*) from t"), "1");
  StopAndDropOldWal();
  EXPECT_EQ(SourceIn(Ask({"repair"}, 1), "the rows' hint bits").at("entries"), 0);

  WriteAt(XactSegment(), 0, good.substr(0, good.find_last_not_of('\0') + 1));
  resize_file(XactSegment(), kPageBytes);
  const json doubtful = Ask({"repair", "--hints", "--apply"}, 1);
  EXPECT_EQ(Actions(doubtful), Names{});
  EXPECT_TRUE(Mentions(doubtful.dump(), "Nothing proves either side"));
  Ask({"repair", "--hints", "--allow-stale", "--apply"}, 0);
  EXPECT_EQ(Answer("select count(*) from t"), "0");
}

}  // namespace
}  // namespace clogfs::test
