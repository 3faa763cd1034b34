// After wrong answers: what the server has destroyed, the ways out, and the one next command.

#include "tests/clogengine/audit/misjudging_fixture.h"

namespace clogfs::test {
namespace {

class Choosing : public Misjudging {
 protected:
  // It has the 100 rows of "t", which the primary, left running, takes for aborted.
  rig::Cluster& StandbyThatKnowsBetter() {
    cluster().KeepWal();
    StartWithAnEmptyTable();
    rig::Cluster& standby = standby_.emplace(cluster().postgres(), scratch_ / "standby");
    standby.InitializeAsStandbyOf(cluster());
    standby.Start();
    Sql("checkpoint");
    old_file_ = ReadFile(XactSegment());
    Commit100Rows();
    Sql("checkpoint");
    standby.CatchUpWith(cluster());
    standby.Stop();
    cluster().Stop();
    WriteFile(XactSegment(), old_file_);
    cluster().Start();
    return standby;
  }

  static json ChoiceIn(const json& report, const std::string& action) {
    for (const json& one : At(report, "/choices")) {
      if (one.at("action") == action) return one;
    }
    return json::object();
  }

  static Outcome Paste(const std::string& line) {
    return rig::Run({{"sh", "-c", "PATH=$0:$PATH; " + line, rig::ClogfsBinary().parent_path()}});
  }

  void TearDown() override {
    standby_.reset();
    Misjudging::TearDown();
  }

  std::optional<rig::Cluster> standby_;
  Bytes old_file_;
};

TEST_P(Choosing, RowsThatWerePrunedAreCountedThoughNoHintIsLeft) {
  CommitAndForget("create table t (n int)",
                  {"insert into t select generate_series(1, 1000); delete from t where n <= 14",
                   "create table cut as select 1; truncate cut"});
  Sql("vacuum t");
  cluster().Stop();
  const json report = Report({"repair", "--hints", "--apply"}, 1);
  EXPECT_TRUE(Mentions(TextAt(report, "/leftovers/0/message"), R"(986 live rows of "public"."t")"));
  EXPECT_EQ(At(report, "/leftovers").size(), 1U);
  EXPECT_TRUE(Mentions(TextAt(ChoiceIn(report, "repair"), "/message"), "loses 986 rows"));
}

TEST_P(Choosing, ADeleteThatTheServerHasOverruledHoldsBackItsTransaction) {
  CommitAndForget("create table t (id int); create table log (id int); insert into t values (1)",
                  {"delete from t; insert into log values (1)"});
  Sql("update t set id = 2");
  const json report = Mend(1);
  EXPECT_TRUE(Mentions(At(report, "/leftovers").dump(), "1 dead row"));
  ExpectASoundCluster(report);
  EXPECT_EQ(Ids("t") + "/" + Ids("log"), "2/");
}

TEST_P(Choosing, AStandbyFromBeforeTheWrongAnswersIsSoundAndItsLossIsCounted) {
  rig::Cluster& standby = StandbyThatKnowsBetter();
  EXPECT_EQ(Value(kCountRows), "0");
  for (int i = 0; i < 3; ++i) Sql("insert into t values (0)");
  cluster().Stop();
  const json report = Report({"repair", "--from", standby.data()}, 1);
  EXPECT_TRUE(Mentions(TextAt(ChoiceIn(report, "promote"), "/message"),
                       "This standby is sound: promoting it loses 3 commits"));
  EXPECT_EQ(At(ChoiceIn(report, "recover"), "/commits_lost"), 3);
  EXPECT_FALSE(Mentions(report.dump(), "breaks off"));
  standby.Start();
  standby.Promote();
  EXPECT_EQ(standby.Connect().Value(kCountRows), "100");
}

TEST_P(Choosing, AStandbyThatHasReplayedThePruningIsNotCalledSound) {
  rig::Cluster& standby = StandbyThatKnowsBetter();
  standby.Start();
  Sql("vacuum t");
  Sql("create table later (n int)");
  standby.CatchUpWith(cluster());
  EXPECT_EQ(standby.Connect().Value(kCountRows), "0");
  cluster().Stop();
  const json promotion = ChoiceIn(Report({"repair", "--from", standby.data()}, 1), "promote");
  EXPECT_EQ(At(promotion, "/sound"), false);
  EXPECT_EQ(At(promotion, "/commits_lost"), 0);
}

TEST_P(Choosing, AStandbyThatHasReadAWrongPageIsToBeMadeAnew) {
  DisableDataChecksums();  // With those, a standby keeps no hints.
  rig::Cluster& standby = StandbyThatKnowsBetter();
  WriteFile(standby.data() / XactFile("0000"), old_file_);
  standby.Start();
  EXPECT_EQ(standby.Connect().Value(kCountRows), "0");
  standby.CatchUpWith(cluster());
  Sql("checkpoint");
  standby.CatchUpWith(cluster());
  standby.Stop();
  for (const Names& command : {Names{"repair"}, Names{"repair", "--apply"}, Names{"repair"}}) {
    const std::string said = Told(command, 1, standby.data());
    EXPECT_TRUE(Mentions(said, "Make this standby anew"));
    EXPECT_FALSE(Mentions(said, "crashed"));
    EXPECT_FALSE(Mentions(said, "breaks off"));
  }
  standby.Start();
  standby.Promote();
  standby.Stop();
  Report({"repair", "--hints", "--apply"}, 0, standby.data());
  standby.Start();
  EXPECT_EQ(standby.Connect().Value(kCountRows), "100");
}

TEST_P(Choosing, AfterACrashTheNextCommandsLeadToTheRowsWithTheSettingsElsewhere) {
  CommitAndForget("create table t (n int)", {kInsert100});
  EXPECT_EQ(Value(kCountRows), "0");
  cluster().Stop();
  const Path settings = scratch_ / "it's set";
  rename(data() / "postgresql.conf", settings);
  cluster().Launch({}, {{"config_file", settings}});
  ASSERT_TRUE(cluster().AwaitConnections());
  cluster().Kill();
  const Outcome applied = Paste(TextAt(Report({"repair"}, 1), "/next_command") + " --format json");
  const Outcome mended = Paste(TextAt(json::parse(applied.out), "/next_command"));
  EXPECT_EQ(mended.exit_code, 0) << mended.out << mended.err;
  rename(settings, data() / "postgresql.conf");
  EXPECT_EQ(Answer(kCountRows), "100");
}

TEST_P(Choosing, AKeyThatWasTakenAgainIsFoundThoughTheCrashHasLostTheHint) {
  DisableDataChecksums();
  CommitAndForget("create table t (id int primary key, n int); create table log (id int)",
                  {"insert into t values (1, 1)", "insert into t values (2, 1)"});
  Sql("insert into t values (1, 2)");
  cluster().Kill();
  Paste(TextAt(Report({"repair", "--apply"}, 0), "/next_command"));
  EXPECT_EQ(Answer("select string_agg(id || ':' || n, ' ' order by id) from t"), "1:2 2:1");
}

CLOGFS_ON_EACH_VERSION(Choosing);

}  // namespace
}  // namespace clogfs::test
