// The clogfs program, as its user meets it: arguments, messages and exit codes.

#include <fmt/core.h>
#include <sys/mount.h>
#include <unistd.h>

#include "clogengine/base/encoding.h"
#include "tests/cli/invocation.h"

namespace clogfs::test {
namespace {

TEST(Usage, MistakesExitWithTwoAndPointToTheHelp) {
  ExpectError(RunClogfs({}), 2, "clogfs --help");
  ExpectError(RunClogfs({"mnt"}), 2, "unknown command \"mnt\"");
  ExpectError(RunClogfs({"-D", "/srv", "status"}), 2, "Options go after the command");
  ExpectError(RunClogfs({"status", "/srv"}), 2, "A data directory goes after -D");
  ExpectError(RunClogfs({"explain", "5", "6"}), 2, "unexpected argument \"6\"");
  ExpectError(RunClogfs({"run", "--fast", "--", "true"}), 2, "unknown option \"--fast\"");
  ExpectError(RunClogfs({"repair", "-D", "a", "-D", "b"}), 2, "more than once");
  ExpectError(RunClogfs({"mount", "--fast"}), 2, "clogfs mount --help");
  ExpectError(RunClogfs({"mount", "--mode", "fast"}), 2, "checkpoint");
  ExpectError(RunClogfs({"mount", "-D"}), 2, "--pgdata needs a value");
  ExpectError(RunClogfs({"status", "--format", "xml"}), 2, "json");
  for (const char* command : {"mount", "unmount", "status"}) {
    ExpectError(RunClogfs({command}), 2, "PGDATA");
    ExpectError(RunClogfs({command, "-D", ""}), 2, "PGDATA");
  }
}

TEST(Usage, NumbersAreDecimalAndWithinTheirLimits) {
  for (const char* bad : {"0", "1025", "-1", "16MB", "1.5", "0x10", "", "18446744073709551617"}) {
    ExpectError(RunClogfs({"mount", "--cache-mib", bad}), 2, "whole number from 1 to 1024");
  }
  ExpectError(RunClogfs({"mount", "--cache-mib", "02000"}), 2, "1024");  // Which it is in octal.
  for (const char* good : {"1", "1024", "08"}) {
    ExpectError(RunClogfs({"mount", "--cache-mib", good, "-D", "/nowhere"}), 4, "/nowhere");
  }
  EXPECT_TRUE(Mentions(RunClogfs({"mount", "-?"}).out, "in MiB (default: 16). From 1 to 1024"));
}

TEST(Usage, EachCommandHasHelpWithExamples) {
  for (const std::string command :
       {"run", "mount", "unmount", "status", "trace", "check", "explain", "repair", "doctor"}) {
    EXPECT_TRUE(Mentions(RunClogfs({"--help"}).out, "  " + command + " "));
    const Outcome help = RunClogfs({command, "--help"});
    EXPECT_EQ(help.exit_code, 0);
    EXPECT_TRUE(Mentions(help.out, "Examples:\n  clogfs " + command));
  }
  EXPECT_EQ(RunClogfs({"--version"}).out, "clogfs " CLOGFS_VERSION "\n");
}

class Refusal : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  void ExpectRefusal(int exit_code, const std::string& cause) {
    const Listing before = ListTree(data());
    ExpectError(Clogfs({"mount"}), exit_code, cause);
    EXPECT_TRUE(MountPoints().empty());
    EXPECT_EQ(Differences(before, ListTree(data())), "");
  }
};

TEST_F(Refusal, OfWhatIsNoDataDirectoryByEveryCommand) {
  const Path configuration = scratch_ / "etc";
  create_directory(configuration);
  WriteFile(configuration / "postgresql.conf", "data_directory = '" + data().native() + "'\n");
  const std::string suggestion = "Did you mean \"" + data().native() + "\"?";
  const std::vector<std::pair<Path, std::string>> mistakes = {
      {data() / "missing", "No such file"},
      {data().native() + "\r", "data\\r\""},
      {Control(), "Not a directory"},
      {scratch_.path(), "no PG_VERSION"},
      {configuration, "data_directory in postgresql.conf"},
      {data().parent_path(), suggestion},
      {Xact(), suggestion},
      {Folder(Slru::kMembers), suggestion}};
  const Listing before = ListTree(scratch_.path());
  for (const Words& command : std::vector<Words>{{"mount"},
                                                 {"run", "--", "true"},
                                                 {"unmount"},
                                                 {"status"},
                                                 {"trace"},
                                                 {"check"},
                                                 {"explain", "3"},
                                                 {"repair", "--apply"},
                                                 {"doctor"}}) {
    for (const auto& [path, cause] : mistakes) {
      Words words = command;
      words.insert(words.begin() + 1, {"-D", path});
      ExpectError(RunClogfs(words), 4, cause);
    }
  }
  EXPECT_EQ(Differences(before, ListTree(scratch_.path())), "");
}

TEST_F(Refusal, OfAnotherPageSize) {
  // The size is the first 8192 in the image, and the CRC is the word that matches all before it.
  Bytes image = ReadFile(Control());
  size_t crc_at = 200;
  while (GetAt<uint32_t>(image, crc_at) != Crc32c(image.substr(0, crc_at))) crc_at += 4;
  const size_t size_at = image.find(Bytes("\0\x20\0\0", 4), 200);
  image.at(size_at + 1) = 0x40;
  image.resize(crc_at);
  Put(image, Crc32c(image));
  WriteAt(Control(), 0, image);
  ExpectRefusal(4, "Its pages have 16384 bytes");
  ExpectError(Clogfs({"check"}), 4, "Its pages have 16384 bytes");
}

TEST_F(Refusal, ByTheKernelComesWithANextStep) {
  VisibleMount(data()).Unmount();
  for (const Path& path : {State(), Parts(), Parts() / "valid"})
    permissions(path, std::filesystem::perms{0500});
  ExpectError(Clogfs({"repair", "--accept", "--apply"}), 1, "hint: Check the owner and the mode");
}

TEST_F(Refusal, OfAnUnknownVersion) {
  for (const std::string name : {"9.3", "20", "13.4", "banana", ""}) {
    WriteFile(data() / "PG_VERSION", name + "\n");
    ExpectRefusal(4, "unknown version \"" + name + "\"");
  }
}

TEST_F(Refusal, OfAControlFileThatDoesNotVerify) {
  FlipBit(Control(), 40);
  ExpectRefusal(4, "pg_control does not verify");
  resize_file(Control(), 0);
  ExpectRefusal(4, "pg_control does not verify");
  remove(Control());
  ExpectRefusal(4, "pg_control");
}

TEST_F(Refusal, OfAControlFileFromAnotherVersion) {
  WriteFile(data() / "PG_VERSION", version() == kPostgres11 ? "12\n" : "11\n");
  ExpectRefusal(4, "pg_control does not verify");
}

TEST_F(Refusal, OfAnIncompleteDirectory) {
  remove_all(Folder(Slru::kMembers));
  ExpectRefusal(4, "pg_multixact/members");
}

TEST_F(Refusal, OfFilesThatBelongToRoot) {
  ASSERT_EQ(chown(Xact().c_str(), 0, 0), 0);
  ExpectRefusal(4, "chown");
  ASSERT_EQ(chown(data().c_str(), 0, 0), 0);
  ExpectRefusal(4, "belongs to root");
}

TEST_F(Refusal, OfASecondMount) {
  const VisibleMount mount(data());
  ASSERT_TRUE(BecomesProtected(mount));
  const Listing before = ListTree(Xact());
  const uint64_t worker = mount.Count("worker_pid");
  ExpectError(Clogfs({"mount"}), 1, "already mounted");
  EXPECT_EQ(MountPoints().size(), 5U);
  EXPECT_EQ(mount.Count("worker_pid"), worker);
  EXPECT_EQ(Differences(before, ListTree(Xact())), "");
}

TEST_F(Refusal, WithoutAccessToTheFuseDevice) {
  // In the sandbox's namespace only: a device on a nodev mount cannot be opened, even by root.
  ASSERT_EQ(mount("/dev/fuse", "/dev/fuse", nullptr, MS_BIND, nullptr), 0);
  EXPECT_EQ(mount(nullptr, "/dev/fuse", nullptr, MS_REMOUNT | MS_BIND | MS_NODEV, nullptr), 0);
  ExpectRefusal(1, "cannot open \"/dev/fuse\"");
  ASSERT_EQ(umount("/dev/fuse"), 0);
}

// Each higher limit lets the mount get one step further, through every mount and into the worker.
TEST_F(Refusal, AtAnyStepLeavesNothingMountedAndTheFilesAsTheyWere) {
  const Listing before = ListTree(data());
  int failed_mounts = 0;
  for (int limit = 6; limit < 40; ++limit) {
    SCOPED_TRACE(fmt::format("with {} descriptors", limit));
    const Outcome outcome = rig::Run({{"prlimit", fmt::format("--nofile={}", limit),
                                       rig::ClogfsBinary(), "mount", "-D", data()}});
    ExpectError(outcome, 1, "open files");
    failed_mounts +=
        Mentions(outcome.err, "cannot mount over") || Mentions(outcome.err, "clogfs-nodes") ? 1 : 0;
    ASSERT_TRUE(MountPoints().empty());
    ASSERT_EQ(Differences(before, ListTree(data())), "");
  }
  EXPECT_GE(failed_mounts, 2);
}

TEST_F(Refusal, ByTheWorkerTakesAllTheMountsBack) {
  remove(Xact() / "0000");
  ExpectError(Clogfs({"mount"}), 1, "damaged files");
  EXPECT_TRUE(MountPoints().empty());
}

class RunningServer : public Refusal {
 protected:
  bool NeedsServer() const override { return true; }
};

TEST_F(RunningServer, IsRefusedButItsLeftoverPidFileIsNot) {
  cluster().Start();
  // Of a server at work, only these folders hold still.
  const auto listing = [&] { return std::pair(NamesIn(data() / "global"), ListTree(Xact())); };
  const auto before = listing();
  ExpectError(Clogfs({"mount"}), 1,
              fmt::format("running in this data directory (PID {})", cluster().Pid()));
  EXPECT_TRUE(MountPoints().empty());
  EXPECT_EQ(listing(), before);

  cluster().Kill();
  WriteFile(data() / "postmaster.pid", fmt::format("{}\n", getpid()));  // The PID was reused.
  EXPECT_EQ(Clogfs({"mount"}).exit_code, 0);
}

using Status = Refusal;

TEST_F(Status, AndUnmountExitWithThreeWhenNothingIsMounted) {
  const Listing before = ListTree(data());
  const Outcome status = Clogfs({"status"});
  EXPECT_EQ(status.exit_code, 3);
  EXPECT_TRUE(Mentions(status.out, "is not mounted"));
  ExpectError(Clogfs({"unmount"}), 3, "is not mounted");
  EXPECT_EQ(Differences(before, ListTree(data())), "");
}

TEST_F(Status, FailsWhenItsOutputIsLost) {
  const VisibleMount mount(data());
  ExpectError(rig::Run({{"sh", "-c", R"(exec "$0" status -D "$1" >/dev/full)", rig::ClogfsBinary(),
                         data()}}),
              1, "standard output");
}

// Monitoring depends on these names.
}  // namespace
}  // namespace clogfs::test
