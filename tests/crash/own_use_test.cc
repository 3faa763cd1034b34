// The power is cut under clogfs's own repair, undo and migration. CLOGFS_TEST_STATES says how
// often.

#include "clogengine/pg/data_directory.h"
#include "tests/crash/crash_fixture.h"

namespace clogfs::test {
namespace {

class CrashedClogfs : public CrashFixture {
 protected:
  void ExpectSafe(const std::string& setup, const std::string& workload, const std::string& check) {
    const std::string run = fmt::format(
        "step() {{ CLOGFS={} BINDIR={} OWNER={} \"$SCRATCH/scripts/rescue.sh\" \"$@\"; }}; ",
        ShellWord(rig::ClogfsBinary()),
        ShellWord(rig::Installation::Find(TestBindirs().front()).bindir), rig::ClusterUser().uid);
    const char* states = std::getenv("CLOGFS_TEST_STATES");
    ExpectNoFault({"--model", "posix", "--states", states != nullptr ? states : "50", "--setup",
                   run + setup, "--workload", run + workload, "--check", run + check});
  }
};

TEST_F(CrashedClogfs, ARepairCanBeFinished) {
  ExpectSafe("step damage", "step repair", "step check_repair");
}

TEST_F(CrashedClogfs, AnUndoCanBeFinished) {
  ExpectSafe("step damage && step repair", "step undo", "step check_undo");
}

TEST_F(CrashedClogfs, AStateOfTheFirstReleaseIsWholeWhereverItsMoveIsCut) {
  ExpectSafe(
      "step old_state " + ShellWord(CLOGFS_SOURCE_DIR "/tests/compatibility/format-1.tar.xz"),
      "step migrate", "step check_migration");
}

}  // namespace
}  // namespace clogfs::test
