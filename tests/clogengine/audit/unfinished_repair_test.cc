// A repair of table pages that is cut off leaves part of a transaction, so nothing may start on it.

#include <csignal>

#include "tests/clogengine/audit/coverage_fixture.h"

namespace clogfs::test {
namespace {

// With 22 rows to a page, they fill more pages than one batch has.
constexpr int kMisjudgedRows = 20000;
constexpr int kInTheFirstBatch = 300;
constexpr int kInTheSecondBatch = 700;

class UnfinishedRepair : public Covering {
 protected:
  void SetUp() override {
    Covering::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    table_ = data() / StartWithAnEmptyTable("with (fillfactor = 10)");
    Misjudge(kMisjudgedRows);
    misjudged_ = ReadFile(table_);
  }

  // Kills `repair OPTION --apply` as it is about to write to the table for that time.
  void CutOff(const std::string& option, int write) {
    const Bytes before = ReadFile(table_);
    const Outcome outcome =
        rig::Run({{"strace", "-f", "-o", scratch_ / "calls", "-P", table_, "-e", "trace=pwrite64",
                   "-e", fmt::format("inject=pwrite64:signal=KILL:when={}", write),
                   rig::ClogfsBinary(), "repair", option, "--apply", "-D", data()}});
    ASSERT_EQ(outcome.exit_code, 128 + SIGKILL) << outcome.out << outcome.err;
    ASSERT_FALSE(ReadFile(table_) == before);
  }

  void ExpectAnErrorAndNoStart() {
    const json plain = Report({"check"}, 1);
    const json deep = Report({"check", "--deep"}, 1);
    const Outcome ran =
        rig::Run({{rig::ClogfsBinary(), "run", "-D", data(), "--", "echo", "the command ran"}});
    Clogfs({"unmount"});
    EXPECT_EQ(ran.exit_code, 1) << ran.err;
    EXPECT_EQ(ran.out, "");
    const std::string refusal = Told({"mount"}, 1);
    Clogfs({"unmount"});
    EXPECT_TRUE(Mentions(refusal, "clogfs repair"));
    EXPECT_TRUE(Finds(plain, "error unfinished"));
    EXPECT_TRUE(Finds(deep, "error unfinished"));
  }

  void ExpectAStartWith(int rows) {
    EXPECT_FALSE(Finds(Report({"check"}, 0), "error unfinished"));
    const VisibleMount mount(data());
    EXPECT_EQ(Answer(kCountRows), std::to_string(rows));
  }

  Path table_;
  Bytes misjudged_;
};

CLOGFS_ON_ONE_VERSION(UnfinishedRepair);

TEST_P(UnfinishedRepair, ItIsAnErrorAndRefusesAStartUntilItIsRunAgain) {
  ASSERT_NO_FATAL_FAILURE(CutOff("--hints", kInTheSecondBatch));
  rig::Cluster native(cluster().postgres(), scratch_ / "native");
  native.InitializeAsCopyOf(cluster());
  native.Start();
  const int64_t rows = native.Connect().Number(kCountRows);
  EXPECT_TRUE(rows > 0 && rows < kMisjudgedRows) << rows;

  ExpectAnErrorAndNoStart();
  Report({"repair", "--hints", "--apply"}, 0);
  ExpectNoAlarm("once it is finished");
  ExpectAStartWith(kMisjudgedRows);
}

TEST_P(UnfinishedRepair, ARepairThatDoesNotAskForHintsFinishesItToo) {
  ASSERT_NO_FATAL_FAILURE(CutOff("--hints", kInTheFirstBatch));
  Report({"repair", "--apply"}, 0);
  ExpectNoAlarm("once it is finished");
  ExpectAStartWith(kMisjudgedRows);
}

TEST_P(UnfinishedRepair, AnUndoReversesItAndClearsTheError) {
  ASSERT_NO_FATAL_FAILURE(CutOff("--hints", kInTheSecondBatch));
  Report({"check"}, 1);
  Report({"repair", "--undo", "--apply"}, 0);
  EXPECT_TRUE(ReadFile(table_) == misjudged_);
  ExpectAStartWith(0);
}

TEST_P(UnfinishedRepair, OneUndoReversesARepairThatTookThreeRuns) {
  ASSERT_NO_FATAL_FAILURE(CutOff("--hints", kInTheFirstBatch));
  ASSERT_NO_FATAL_FAILURE(CutOff("--hints", kInTheFirstBatch + 50));
  Report({"check"}, 1);
  Report({"repair", "--hints", "--apply"}, 0);
  Report({"repair", "--undo", "--apply"}, 0);
  EXPECT_TRUE(ReadFile(table_) == misjudged_);
}

TEST_P(UnfinishedRepair, AnUndoThatIsCutOffIsAnErrorAndRefusesAStartUntilItIsRunAgain) {
  Report({"repair", "--hints", "--apply"}, 0);
  ASSERT_NO_FATAL_FAILURE(CutOff("--undo", kInTheFirstBatch));
  ExpectAnErrorAndNoStart();
  Report({"repair", "--undo", "--apply"}, 0);
  EXPECT_TRUE(ReadFile(table_) == misjudged_);
  ExpectAStartWith(0);
}

TEST_P(UnfinishedRepair, ItRefusesAStartOfAProtectedClusterToo) {
  ASSERT_TRUE(BecomesProtected(VisibleMount(data())));
  ASSERT_NO_FATAL_FAILURE(CutOff("--hints", kInTheFirstBatch));
  ExpectAnErrorAndNoStart();
}

}  // namespace
}  // namespace clogfs::test
