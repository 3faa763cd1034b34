// Crash bugs that PostgreSQL has had. Each is found in one release, and not in the one that fixed
// it. CLOGFS_TEST_RELEASES lists the folders of the releases that are installed.

#include "tests/crash/crash_fixture.h"

namespace clogfs::test {
namespace {

// By the release's number, such as "15.5".
std::map<std::string, std::string> Releases() {
  std::map<std::string, std::string> releases;
  const char* listed = std::getenv("CLOGFS_TEST_RELEASES");
  std::istringstream folders(listed != nullptr ? listed : "");
  for (std::string folder; std::getline(folders, folder, ':');)
    releases[Path(folder).parent_path().filename()] = folder;
  return releases;
}

struct KnownBug {
  const char* name;
  const char* broken;
  const char* fixed;
  const char* sql;  // Null if the options have the workload.
  Words options;
  const char* report;
  Words fix;  // More options for the second run.
};

void PrintTo(const KnownBug& bug, std::ostream* out) { *out << bug.name; }

std::vector<KnownBug> InstalledBugs() {
  const std::string copy = R"(archive_command=cp %p "$CRASH_DIR/archive/%f")";
  std::vector<KnownBug> bugs = {
      {"UnsyncedPgVersion",
       "15.5",
       "15.6",
       "create database d; checkpoint;",
       {},
       "base/16384/PG_VERSION was written by the backend and never synced"},
      {"AnEmptyTablesFile",
       "15.3",
       "15.4",
       "create table t (a int); checkpoint;",
       {},
       "base/5/16384 was created by the backend, and its folder was never synced"},
      {"CopyWithMinimalWal",
       "12",
       "13",
       "begin; create table t (a int); insert into t values (0); copy t from "
       "stdin;\n1\n2\n3\n\\.\ncommit;",
       {"--set", "wal_level=minimal"},
       "table public.t has 1 row"},
      {"HashIndex",
       "9.6",
       "10",
       "create table t as select 0 a; create index i on t using hash (a); checkpoint; insert into "
       "t values (1);",
       {},
       "index public.i finds"},
      {"UnsyncedDump",
       "9.6",
       "10",
       nullptr,
       {"--workload", R"(pg_dump -Fc -f dump && echo >>"$CRASH_MARKS")", "--check",
        R"(test ! -s "$CRASH_MARKS" || pg_restore -l dump)"},
       "dump was written by pg_dump and never synced"},
      {"ArchiveCommandThatNeverSyncs",
       "18",
       "18",
       nullptr,
       {"--set", "archive_mode=on", "--set", copy, "--setup", "mkdir archive", "--workload",
        R"("$SCRATCH/scripts/archive.sh" work)", "--check",
        R"("$SCRATCH/scripts/archive.sh" check)"},
       "was written by cp and never synced",
       {"--set", copy + R"( && sync "$CRASH_DIR/archive/%f")"}},
      {"FreeSpaceMapPastTheEnd",
       "15.6",
       "15.7",
       nullptr,
       {"--set", "shared_buffers=512kB", "--setup", R"("$SCRATCH/scripts/free-space-map.sh" setup)",
        "--workload", R"("$SCRATCH/scripts/free-space-map.sh" race)"},
       "could not read block"}};
  const auto releases = Releases();
  std::erase_if(bugs, [&](const KnownBug& bug) {
    return !releases.contains(bug.broken) || !releases.contains(bug.fixed);
  });
  return bugs;
}

TEST(KnownBugs, ThreeAreThereToBeFound) {
  if (InstalledBugs().size() < 3)
    CannotRun("this needs the releases that scripts/test.sh gets with micromamba");
}

class KnownCrashBug : public CrashFixture, public testing::WithParamInterface<KnownBug> {};

TEST_P(KnownCrashBug, IsFoundAndItsFixPasses) {
  const KnownBug& bug = GetParam();
  const Words options = bug.options + Words{"--states", "50"} +
                        (bug.sql != nullptr ? Words{"--sql", SqlFile(bug.sql)} : Words());
  const Outcome broken = Tester(Words{"run", "--pg", Releases().at(bug.broken)} + options);
  EXPECT_EQ(broken.exit_code, 1) << broken.err;
  EXPECT_TRUE(Mentions(broken.out, bug.report));
  ExpectNoFault(Words{"--pg", Releases().at(bug.fixed)} + options + bug.fix);
}

INSTANTIATE_TEST_SUITE_P(, KnownCrashBug, testing::ValuesIn(InstalledBugs()),
                         testing::PrintToStringParamName());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(KnownCrashBug);

}  // namespace
}  // namespace clogfs::test
