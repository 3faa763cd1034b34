// A table that could not be read counts against every claim, and is named.

#include "tests/clogengine/audit/coverage_fixture.h"

namespace clogfs::test {
namespace {

constexpr uint64_t kTableFileBytes = uint64_t{1} << 30;

class UnreadTables : public Covering {
 protected:
  void Hide(const Path& path) { rename(path, scratch_ / "hidden"); }

  void BringBack(const Path& path) {
    remove_all(path);
    rename(scratch_ / "hidden", path);
  }

  // Leaves 100 rows whose outcome only pg_xact knows. Returns their file.
  std::string StopWith100Rows(const std::string& options = "") {
    std::string file = StartWithAnEmptyTable(options);
    Commit100Rows();
    StopAndDropOldWal();
    return file;
  }

  void ExpectAnError(const std::string& kind, const std::string& name, const Path& folder = {}) {
    const json report = Report({"check", "--deep"}, 1, folder);
    const json impact = Report({"impact"}, 1, folder);
    EXPECT_TRUE(Finds(report, "error " + kind, name));
    EXPECT_TRUE(AdmitsNotChecking(report, name));
    EXPECT_TRUE(AdmitsNotChecking(impact, name));
    EXPECT_EQ(At(impact, "/complete"), false);
  }

  // Loses the segment while the 100 rows cannot be seen. They must survive a repair.
  void ExpectRepairToWait(const std::string& name, const std::function<void()>& show_rows) {
    remove(XactSegment());
    const json refusal = Report({"repair", "--apply"}, 1);
    EXPECT_FALSE(exists(XactSegment()));
    const std::string text = Told({"repair"}, 1);

    show_rows();
    Report({"repair", "--apply", "--unknown", "committed"}, 0);
    cluster().Start();
    EXPECT_EQ(Value(kCountRows), "100");
    EXPECT_TRUE(Mentions(text, name));
    EXPECT_TRUE(AdmitsNotChecking(refusal, name));
  }

  void ExpectAnAbsenceToCount(const Path& path, const std::string& name) {
    Hide(path);
    ExpectAnError("missing", name);
    ExpectRepairToWait(name, [&] { BringBack(path); });
  }

  void ExpectASpoiltPageToCount(const std::function<Bytes(const Bytes&)>& spoil) {
    const std::string file = StopWith100Rows();
    const Bytes page = ReadFile(data() / file);
    WriteFile(data() / file, spoil(page));
    ExpectAnError("unreadable", file);
    ExpectRepairToWait(file, [&] { WriteFile(data() / file, page); });
  }

  std::string TablespaceLink() const { return "pg_tblspc/" + NamesIn(data() / "pg_tblspc").at(0); }

  // The pages before the rows are holes. Returns the first file.
  std::string StopWith100RowsInFile(int number) {
    std::string first = StartWithAnEmptyTable();
    cluster().Stop();
    for (int i = 0; i <= number; ++i) {
      const Path file = data() / (i == 0 ? first : fmt::format("{}.{}", first, i));
      WriteFile(file, "");
      resize_file(file, i < number ? kTableFileBytes : kPageBytes);
      rig::GiveToClusterUser(file);
    }
    cluster().Start();
    Sql("set default_statistics_target = 1; analyze t");
    Commit100Rows();
    StopAndDropOldWal();
    return first;
  }
};

class UnreadTablesOnce : public UnreadTables {};

CLOGFS_ON_EACH_VERSION(UnreadTables);
CLOGFS_ON_ONE_VERSION(UnreadTablesOnce);

TEST_P(UnreadTablesOnce, EachCommandSaysWhatItChecked) {
  const json at_first = At(Report({"check", "--deep"}, 0), "/coverage/tables");
  cluster().Start();
  for (const char* table : {"a", "b", "c"}) CommitHintedRows(table);
  cluster().Stop();
  for (const Names& command : std::vector<Names>{{"check", "--deep"}, {"impact"}, {"repair"}}) {
    SCOPED_TRACE(command[0]);
    const json coverage = At(Report(command, 0), "/coverage");
    EXPECT_EQ(At(coverage, "/complete"), true);
    EXPECT_NE(TextAt(coverage, "/checked/0"), "");
    EXPECT_TRUE(At(coverage, "/not_checked").is_array());
    EXPECT_EQ(At(coverage, "/tables"), at_first.is_number() ? at_first.get<int>() + 3 : -1);
    EXPECT_EQ(At(coverage, "/tables_read"), At(coverage, "/tables"));
    EXPECT_TRUE(Mentions("\n" + Told(command, 0), "\nChecked: "));
  }
}

TEST_P(UnreadTables, AClusterWhoseWalLacksItsCheckpointIsNeverCalledSound) {
  for (const std::string& name : NamesIn(cluster().WalFolder())) {
    if (name.size() == 24) remove(cluster().WalFolder() / name);
  }
  EXPECT_TRUE(Finds(Report({"check"}, 1), "error missing", "cannot start"));
  EXPECT_TRUE(Finds(Report({"check", "--deep"}, 1), "error missing", "cannot start"));
  Report({"repair"}, 1);
  cluster().Launch();
  EXPECT_FALSE(cluster().AwaitConnections());
}

TEST_P(UnreadTablesOnce, APlainCheckSaysThatItReadNoTable) {
  const std::string text = "\n" + Told({"check"}, 0);
  EXPECT_TRUE(Mentions(text, "\nChecked: "));
  EXPECT_TRUE(Mentions(text, "\nNot checked: "));
  const json coverage = At(Report({"check"}, 0), "/coverage");
  EXPECT_TRUE(Mentions(At(coverage, "/not_checked").dump(), "table"));
  EXPECT_EQ(At(coverage, "/tables_read"), nullptr);
}

TEST_P(UnreadTables, ATablespaceThatIsAnEmptyMountPointStopsARepair) {
  cluster().Start();
  const Path tablespace = MakeTablespace();
  StopWith100Rows("tablespace s");
  Hide(tablespace);
  rig::MakeClusterFolder(tablespace);
  ExpectAnError("missing", TablespaceLink());
  ExpectRepairToWait(TablespaceLink(), [&] { BringBack(tablespace); });
}

TEST_P(UnreadTablesOnce, ATablespaceWhoseLinkLeadsNowhereStopsARepair) {
  cluster().Start();
  const Path tablespace = MakeTablespace();
  StopWith100Rows("tablespace s");
  ExpectAnAbsenceToCount(tablespace, TablespaceLink());
}

TEST_P(UnreadTablesOnce, ATablespaceWhoseLinkIsGoneStopsARepair) {
  cluster().Start();
  MakeTablespace();
  StopWith100Rows("tablespace s");
  ExpectAnAbsenceToCount(data() / TablespaceLink(), TablespaceLink());
}

TEST_P(UnreadTablesOnce, AnAbsentFolderOfADatabaseInATablespaceStopsARepair) {
  cluster().Start();
  MakeTablespace();
  const Path folder = Path(StopWith100Rows("tablespace s")).parent_path();
  ExpectAnAbsenceToCount(data() / folder, folder);
}

TEST_P(UnreadTablesOnce, AnAbsentFolderOfADatabaseStopsARepair) {
  const Path folder = Path(StopWith100Rows()).parent_path();
  ExpectAnAbsenceToCount(data() / folder, folder);
}

TEST_P(UnreadTablesOnce, AnAbsentFileOfATableStopsARepair) {
  const std::string file = StopWith100Rows();
  ExpectAnAbsenceToCount(data() / file, file);
}

TEST_P(UnreadTablesOnce, AnAbsentSecondFileThatATablesSizeCallsForStopsARepair) {
  const std::string second = StopWith100RowsInFile(1) + ".1";
  ExpectAnAbsenceToCount(data() / second, second);
}

TEST_P(UnreadTablesOnce, AnAbsentSecondFileBeforeAThirdIsAnError) {
  const std::string second = StopWith100RowsInFile(2) + ".1";
  remove(data() / second);
  ExpectAnError("missing", second);
}

TEST_P(UnreadTablesOnce, AFileThatMayNotBeReadStopsARepair) {
  const std::string file = StopWith100Rows();
  permissions(data() / file, std::filesystem::perms::none);
  ExpectAnError("unreadable", file);
  ExpectRepairToWait(file, [&] { permissions(data() / file, std::filesystem::perms(0600)); });
}

TEST_P(UnreadTablesOnce, AnEncryptedPageStopsARepair) {
  ExpectASpoiltPageToCount([](const Bytes& page) { return Noise(page.size(), 1); });
}

TEST_P(UnreadTablesOnce, APageWithNothingButItsHeaderLeftStopsARepair) {
  ExpectASpoiltPageToCount(
      [](const Bytes& page) { return page.substr(0, 24) + Noise(page.size() - 24, 1); });
}

TEST_P(UnreadTablesOnce, ATableThatHadRowsAndHasOnlyZerosStopsARepair) {
  const std::string file = StartWithAnEmptyTable();
  Sql("insert into t values (0)");
  Sql("vacuum freeze t");
  Sql("insert into t select generate_series(1, 99)");
  StopAndDropOldWal();
  const Bytes page = ReadFile(data() / file);
  WriteFile(data() / file, Bytes(page.size(), '\0'));
  ExpectAnError("unreadable", file);
  ExpectRepairToWait(file, [&] { WriteFile(data() / file, page); });
}

TEST_P(UnreadTablesOnce, APageOfZerosThatMayNeverHaveBeenUsedIsADoubtOfTheRepair) {
  const std::string file = StopWith100Rows();
  WriteFile(data() / file, Bytes(kPageBytes, '\0'));
  remove(XactSegment());
  EXPECT_TRUE(Mentions(At(Report({"repair"}, 0), "/doubts").dump(), "pages of zeros in 1 table"));
}

TEST_P(UnreadTablesOnce, APageThatIsCutInHalfStopsARepair) {
  ExpectASpoiltPageToCount([](const Bytes& page) { return page.substr(0, page.size() / 2); });
}

TEST_P(UnreadTablesOnce, APageWhoseSecondHalfWasNeverWrittenStopsARepair) {
  ExpectASpoiltPageToCount([](const Bytes& page) {
    return page.substr(0, page.size() / 2) + Bytes(page.size() / 2, '\0');
  });
}

TEST_P(UnreadTables, ACatalogWithNoFileIsAnErrorThatTheLastLinesName) {
  cluster().Start();
  Sql("vacuum full pg_class");
  const Names files = {FileOf("pg_class"), FileOf("pg_database"), FileOf("pg_proc")};
  cluster().Stop();
  for (const std::string& file : files) {
    SCOPED_TRACE(file);
    Hide(data() / file);
    ExpectAnError("missing", file);
    for (const Names& command : std::vector<Names>{{"check", "--deep"}, {"impact"}, {"repair"}}) {
      const std::string text = "\n" + Told(command, 1);
      EXPECT_FALSE(Mentions(text, "No damage was found"));
      EXPECT_TRUE(Mentions(text, "\nNot checked: "));
    }
    BringBack(data() / file);
  }
}

TEST_P(UnreadTablesOnce, AnAbsentOrGarbledTableIsAnErrorInABackupUnderAServerAndAfterACrash) {
  cluster().Start();
  for (const char* table : {"absent", "garbled"}) CommitHintedRows(table);
  const std::string absent = FileOf("absent");
  const std::string garbled = FileOf("garbled");
  const Path backup = Backup("backup");
  Sql("checkpoint");
  CommitHintedRows("later");
  for (const Path& folder : {backup, data()}) {
    remove(folder / absent);
    WriteFile(folder / garbled, Noise(kPageBytes, 1));
  }
  const auto expect_errors = [&](const char* when, const Path& folder) {
    SCOPED_TRACE(when);
    const json report = Report({"check", "--deep"}, 1, folder);
    Report({"impact"}, 1, folder);
    EXPECT_TRUE(Finds(report, "error missing", absent));
    EXPECT_TRUE(Finds(report, "error unreadable", garbled));
  };
  expect_errors("in the backup", backup);
  expect_errors("under the server", data());
  cluster().Kill();
  expect_errors("after the crash", data());
  cluster().Start();
  EXPECT_TRUE(Mentions(ErrorOf("select * from absent"), "could not open file"));
  EXPECT_TRUE(Mentions(ErrorOf("select * from garbled"), "invalid page"));
}

TEST_P(UnreadTables, ATornPageThatRecoveryWillWriteIsOnlyAWarning) {
  const std::string file = StartWithAnEmptyTable();
  Commit100Rows();
  Sql("checkpoint");
  Commit100Rows();
  cluster().Kill();
  WriteAt(data() / file, 0, Noise(kPageBytes / 2, 1));
  const json report = Report({"check", "--deep"}, 0);
  EXPECT_EQ(Answer(kCountRows), "200");
  EXPECT_TRUE(Finds(report, "warning unread", file));
  EXPECT_TRUE(AdmitsNotChecking(report, file));
}

TEST_P(UnreadTables, ATableThatReplayMayBringBackIsAnErrorBesideAPageOfZeros) {
  const std::string file = StartWithAnEmptyTable();
  {
    rig::Connection open = cluster().Connect();
    open.Query("begin");
    open.Query("create temp table burnt (n int)");
    open.Query(
        "do $$ begin for i in 1..70000 loop begin insert into burnt values (i); exception when "
        "division_by_zero then null; end; end loop; end $$");
    Value("checkpoint; select 1");
    Commit100Rows();
    cluster().Kill();
  }
  ASSERT_TRUE(Finds(Report({"check", "--deep"}, 0), "warning blank", "0000"));
  Hide(data() / file);
  EXPECT_TRUE(Finds(Report({"check", "--deep"}, 1), "error missing", "cannot tell"));
  Report({"repair"}, 1);
}

TEST_P(UnreadTables, AnotherAccessMethodIsOnlyAWarningUntilEntriesAreUnknown) {
  if (version() < kPostgres12) return;
  cluster().Start();
  Sql("create access method columnar type table handler heap_tableam_handler;"
      "create function columnar_handler(internal) returns table_am_handler "
      "language internal as 'bthandler'");
  const std::string file = StartWithAnEmptyTable("using columnar");
  // From here on the server must not open the table.
  Sql("update pg_am set amhandler = 'columnar_handler'::regproc where amname = 'columnar'");
  Sql("vacuum freeze pg_am");
  StopAndDropOldWal();
  WriteFile(data() / file, Noise(3 * kPageBytes, 1));

  const json report = Report({"check", "--deep"}, 0);
  Report({"impact"}, 0);
  Report({"repair"}, 0);
  remove(XactSegment());
  const json refusal = Report({"repair", "--apply"}, 1);
  EXPECT_FALSE(exists(XactSegment()));
  EXPECT_TRUE(Finds(report, "warning unread", file));
  EXPECT_TRUE(AdmitsNotChecking(report, file));
  EXPECT_TRUE(AdmitsNotChecking(refusal, file));
}

TEST_P(UnreadTables, AnAccessMethodWithTheHeapsOwnHandlerIsReadAsHeap) {
  if (version() < kPostgres12) return;
  cluster().Start();
  Sql("create access method heap2 type table handler heap_tableam_handler");
  StopWith100Rows("using heap2");
  const json report = Report({"check", "--deep"}, 0);
  remove(XactSegment());
  EXPECT_EQ(At(TableIn(Report({"repair"}, 1), "t"), "/rows"), 100);
  EXPECT_EQ(At(report, "/findings"), json::array());
  EXPECT_EQ(At(report, "/coverage/complete"), true);
}

TEST_P(UnreadTablesOnce, AnAbsentTableKeepsNoProvenPageFromBeingRebuilt) {
  const std::string file = StartWithAnEmptyTable();
  Commit100Rows();
  cluster().Stop();
  const Listing good = Slrus();
  Hide(data() / file);
  remove(XactSegment());
  const json report = Report({"repair", "--apply"}, 1);
  EXPECT_EQ(Differences(good, Slrus()), "");
  EXPECT_TRUE(AdmitsNotChecking(report, file));
}

}  // namespace
}  // namespace clogfs::test
