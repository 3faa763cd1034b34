// What each model lets a crash make of plain files.

#include "rig/dice.h"
#include "tests/crash/crash_fixture.h"

namespace clogfs::test {
namespace {

using Seen = std::set<std::string>;

class CrashedFiles : public CrashFixture {
 protected:
  // What `look` prints in each state after the workload's end.
  Seen Outcomes(const std::string& model, const std::string& setup, const std::string& workload,
                const std::string& look = "grep -r '' . | sort") {
    WriteFile(scratch_ / "seen", "");
    const nlohmann::json report = Report(
        {"--model", model, "--states", "400", "--setup", setup, "--workload",
         workload + R"( && echo end >>"$CRASH_MARKS")", "--check",
         fmt::format(R"(! grep -q end "$CRASH_MARKS" || echo $({}) >>"$SCRATCH/seen")", look)});
    EXPECT_EQ(report.at("tried_all"), true);
    Seen seen;
    std::istringstream lines(ReadFile(scratch_ / "seen"));
    for (std::string line; std::getline(lines, line);) seen.insert(line);
    return seen;
  }

  Seen Names(const std::string& model, const std::string& setup, const std::string& workload) {
    return Outcomes(model, setup, workload, "find * | sort");
  }
};

TEST_F(CrashedFiles, AnUnsyncedFileMayBeGoneEmptyOrZeros) {
  const std::string look = "test ! -e a || echo is $(tr '\\0' 0 <a)";
  EXPECT_EQ(Outcomes("kill", ":", "printf new >a", look), Seen({"is new"}));
  EXPECT_EQ(Outcomes("linux", ":", "printf new >a", look), Seen({"", "is", "is 000", "is new"}));
}

TEST_F(CrashedFiles, OnlyPosixLosesTheNameOfASyncedFile) {
  const std::string workload = "mkdir d && echo new >d/a && sync d/a";
  EXPECT_EQ(Outcomes("linux", ":", workload), Seen({"./d/a:new"}));
  EXPECT_EQ(Outcomes("posix", ":", workload), Seen({"", "./d/a:new"}));
  EXPECT_EQ(Outcomes("posix", ":", workload + " d ."), Seen({"./d/a:new"}));
}

TEST_F(CrashedFiles, AnFsyncSavesEarlierFoldersAndLinksButNoOtherFile) {
  const std::string workload = "mkdir d && ln -s old s && ln old h && touch f && sync old";
  EXPECT_EQ(Names("linux", "touch old", workload), Seen({"d f h old s", "d h old s"}));
  EXPECT_TRUE(Names("posix", "touch old", workload).contains("old"));
}

TEST_F(CrashedFiles, ARenameIsWholeAndNeedsItsFolderSynced) {
  const std::string setup = "echo old >a";
  const std::string workload = "echo new >b && sync b && mv b a";
  EXPECT_EQ(Outcomes("linux", setup, workload), Seen({"./a:new", "./a:old ./b:new"}));
  EXPECT_EQ(Outcomes("linux", setup, workload + " && sync ."), Seen({"./a:new"}));
  EXPECT_TRUE(Outcomes("linux", setup, "echo new >b && mv b a && sync .").contains(""));
}

TEST_F(CrashedFiles, ANameIsNotUsedAgainUnlessItsRemovalSurvives) {
  EXPECT_EQ(Outcomes("posix", "mkdir d && touch d/f", "rm d/f && rmdir d && touch d",
                     "find . -mindepth 1 -printf '%P:%y\\n' | sort"),
            Seen({"d/f:f d:d", "d:d", "", "d:f"}));
}

TEST_F(CrashedFiles, AWriteIsTornByBlocksAndBySectors) {
  const auto filled_with = [](char letter, int bytes) {
    return fmt::format(
        "yes {} | tr -d '\\n' | head -c {} | dd of=a conv=notrunc bs=8k iflag=fullblock", letter,
        bytes);
  };
  EXPECT_EQ(
      Outcomes("linux", filled_with('o', 1024), filled_with('n', 1024), "fold -w 512 a | tr -s on"),
      Seen({"n n", "n o", "o n", "o o"}));
}

TEST_F(CrashedFiles, ALaterWriteToASectorNeverSurvivesAnEarlierOne) {
  const std::string workload =
      "printf A | dd of=a conv=notrunc && printf B | dd of=a conv=notrunc seek=1 bs=1";
  EXPECT_EQ(Outcomes("linux", "printf ab >a", workload, "cat a"), Seen({"ab", "Ab", "AB"}));
}

TEST_F(CrashedFiles, EveryWayToSyncCounts) {
  const std::string write = "printf new | dd of=a conv=notrunc";
  for (const std::string& workload :
       {write + " && sync", write + " && sync -f a", write + " && sync -d a", write + " oflag=sync",
        write + " oflag=dsync", "ln a b && " + write + " && sync b",
        std::string("xfs_io a -c 'mmap -w 0 3' -c 'mwrite -S 110 0 1' -c 'mwrite -S 101 1 1' "
                    "-c 'mwrite -S 119 2 1' -c 'msync -s 0 3'")}) {
    EXPECT_EQ(Outcomes("posix", "printf old >a", workload, "cat a"), Seen({"new"})) << workload;
  }
  for (const std::string& workload : {write, write + " && sync -f /", write + " && sync ."})
    EXPECT_EQ(Outcomes("posix", "printf old >a", workload, "cat a"), Seen({"new", "old"}))
        << workload;
}

TEST_F(CrashedFiles, AKillKeepsWhatWasStoredToAMappingBeforeAMark) {
  const std::string workload =
      R"(xfs_io a -c 'mmap -w 0 3' -c 'mwrite -S 110 0 3' -c "open -a $CRASH_MARKS" -C 'pwrite 0 1')";
  ExpectNoFault({"--model", "kill", "--setup", "printf old >a", "--workload", workload, "--check",
                 R"(test ! -s "$CRASH_MARKS" || grep nnn a)"});
}

// The kernel sends these as many requests, a few at a time, and syncfs waits for none.
TEST_F(CrashedFiles, AMarkDoesNotOvertakeALargeStoreToAMapping) {
  const std::string workload =
      R"(xfs_io a -c 'mmap -w 0 8m' -c 'mwrite -S 110 0 8m' -c "open -a $CRASH_MARKS" -C 'pwrite 0 1')";
  ExpectNoFault({"--model", "kill", "--states", "20", "--setup", "truncate -s 8M a", "--workload",
                 workload, "--check",
                 R"sh(test ! -s "$CRASH_MARKS" || test "$(tr -d n <a | wc -c)" = 0)sh"});
}

TEST_F(CrashedFiles, ACarefulScriptRaisesNoAlarmInAnyModel) {
  for (const char* model : {"kill", "linux", "posix"}) {
    ExpectNoFault({"--model", model, "--states", "150", "--workload",
                   Script("careful.sh") + " save 12", "--check", Script("careful.sh") + " check"});
  }
}

// Each may fail, as it then does on any filesystem.
std::string RandomCommands(rig::Dice& dice, int count) {
  const auto name = [&] {
    return fmt::format("{}{}",
                       dice.Percent(50)   ? ""
                       : dice.Percent(50) ? "d/"
                                          : "e/",
                       "abcde"[dice.Between(0, 4)]);
  };
  std::string script = "exec 2>/dev/null; mkdir d e\n";
  for (; count > 0; --count) {
    const uint64_t at = dice.Between(0, 20'000);
    const uint64_t size = dice.Between(1, 20'000);
    const std::array commands = {
        fmt::format("seq {} | dd of={} conv=notrunc oflag=seek_bytes seek={} bs=5000", size / 4,
                    name(), at),
        fmt::format("seq {} >>{}", size / 20, name()),
        fmt::format("head -c {} /dev/zero | dd of={} conv=notrunc", size, name()),
        fmt::format("truncate -s {} {}", size, name()),
        fmt::format("fallocate -o {} -l {} {}", at, size, name()),
        fmt::format("fallocate -p -o {} -l {} {}", at, size, name()),
        fmt::format("cp {} {}", name(), name()),
        fmt::format("mv -T {} {}", name(), name()),
        fmt::format("ln {} {}", name(), name()),
        fmt::format("ln -s nowhere/{} {}", at, name()),
        fmt::format("chmod 7{:o} {}", at % 64, name()),
        fmt::format("rm -r {}", name()),
        fmt::format("mkdir {}", name())};
    script += commands.at(dice.Between(0, commands.size() - 1)) + "\n";
  }
  return script + ":";
}

TEST_F(CrashedFiles, WithNothingLostAStateIsWhatAnyFilesystemWouldHold) {
  const std::string look =
      R"(find . -mindepth 1 -printf '%p %y %m %l\n' -type f -printf '%p has %n names\n' -exec cksum {} + | sort)";
  for (uint64_t seed = 1; seed <= 8; ++seed) {
    rig::Dice dice(seed);
    const std::string setup = RandomCommands(dice, 40);
    const std::string workload = RandomCommands(dice, 40);
    const ScratchFolder native(scratch_.path());
    const std::string expected = rig::RunOrThrow(
        {.command = {"sh", "-c", fmt::format("({}); ({}); {}", setup, workload, look)},
         .directory = native.path()});
    Report({"--setup", setup, "--workload", workload + "\n" + look + R"( >"$SCRATCH/live")",
            "--check", ":", "--states", "20", "--keep", "trace"});
    EXPECT_EQ(
        Tester({"replay", "trace", "--state", "0", "--", "sh", "-c", "export LC_ALL=C; " + look})
            .out,
        expected)
        << "seed " << seed;
    EXPECT_EQ(ReadFile(scratch_ / "live"), expected) << "seed " << seed;
  }
}

}  // namespace
}  // namespace clogfs::test
