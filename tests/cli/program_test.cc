// The clogfs program, as its user meets it: arguments, messages and exit codes.

#include <fmt/core.h>
#include <sys/mount.h>
#include <unistd.h>

#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

void ExpectError(const Outcome& outcome, int exit_code, const std::string& cause) {
  EXPECT_EQ(outcome.exit_code, exit_code) << outcome.err;
  EXPECT_TRUE(outcome.err.starts_with("clogfs: error: ")) << outcome.err;
  EXPECT_TRUE(Mentions(outcome.err, cause));
  EXPECT_EQ(outcome.out, "");
}

Outcome RunClogfs(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), lab::ClogfsBinary());
  return lab::Run({arguments});
}

TEST(Usage, MistakesExitWithTwoAndPointToTheHelp) {
  ExpectError(RunClogfs({}), 2, "clogfs --help");
  ExpectError(RunClogfs({"mnt"}), 2, "mnt");
  ExpectError(RunClogfs({"mount", "--fast"}), 2, "clogfs mount --help");
  ExpectError(RunClogfs({"mount", "--mode", "fast"}), 2, "checkpoint");
  ExpectError(RunClogfs({"mount", "-D"}), 2, "--pgdata");
  ExpectError(RunClogfs({"status", "--format", "xml"}), 2, "json");
  for (const char* command : {"mount", "unmount", "status"}) {
    ExpectError(RunClogfs({command}), 2, "PGDATA");
    ExpectError(RunClogfs({command, "-D", ""}), 2, "PGDATA");
  }
}

TEST(Usage, EachCommandHasHelpWithExamples) {
  for (const std::string command : {"mount", "unmount", "status"}) {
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

TEST_F(Refusal, OfWhatIsNoDataDirectory) {
  for (const char* command : {"mount", "unmount", "status"}) {
    ExpectError(RunClogfs({command, "-D", data() / "missing"}), 4, "No such file");
    ExpectError(RunClogfs({command, "-D", Control()}), 4, "Not a directory");
  }
  remove(data() / "PG_VERSION");
  ExpectRefusal(4, "no PG_VERSION");
  WriteFile(data() / "postgresql.conf", "");
  ExpectRefusal(4, "data_directory in postgresql.conf");
}

TEST_F(Refusal, OfAnUnknownVersion) {
  for (const std::string name : {"9.3", "19", "13.4", "banana", ""}) {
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

TEST_F(Refusal, OfStateInANewerFormat) {
  Mount(data()).Unmount();
  WriteFile(State() / "format", "2\n");
  ExpectRefusal(1, "It has format 2");
}

TEST_F(Refusal, OfStateThatIsKeptElsewhere) {
  Mount(data()).Unmount();
  rename(State(), scratch_ / "elsewhere");
  create_directory_symlink(scratch_ / "elsewhere", State());
  ExpectRefusal(1, "own filesystem");
}

TEST_F(Refusal, OfASecondMount) {
  const Mount mount(data());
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
    const Outcome outcome = lab::Run({{"prlimit", fmt::format("--nofile={}", limit),
                                       lab::ClogfsBinary(), "mount", "-D", data()}});
    ExpectError(outcome, 1, "open files");
    failed_mounts +=
        Mentions(outcome.err, "cannot mount over") || Mentions(outcome.err, "clogfs-nodes") ? 1 : 0;
    ASSERT_TRUE(MountPoints().empty());
    ASSERT_EQ(Differences(before, ListTree(data())), "");
  }
  EXPECT_GE(failed_mounts, 2);
}

TEST_F(Refusal, ByTheWorkerTakesAllTheMountsBack) {
  permissions(data() / "global", std::filesystem::perms{0500});
  ExpectRefusal(1, "Permission denied");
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

class Naming : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  // `how` says all but the program and the command.
  void ExpectFullCycle(const lab::Launch& how, const Path& real) {
    const auto run = [&](const std::vector<std::string>& command) {
      lab::Launch launch = how;
      launch.command.insert(launch.command.begin(), command.begin(), command.end());
      launch.command.insert(launch.command.begin(), lab::ClogfsBinary());
      return lab::RunOrThrow(launch);
    };
    const Path segment = real / SlruPath(Slru::kXact, version()) / "0001";
    run({"mount"});
    EXPECT_EQ(MountPoints().size(), 5U);
    WriteAt(segment, 0, Noise(kPageBytes, 1));
    const auto status = nlohmann::json::parse(run({"status", "--format", "json"}));
    EXPECT_EQ(status.at("data_directory"), real.native());
    EXPECT_EQ(status.at("page_writes"), 1);
    EXPECT_EQ(status.at("protected"), true);
    run({"unmount"});
    EXPECT_TRUE(MountPoints().empty());
    EXPECT_TRUE(ReadFile(segment) == Noise(kPageBytes, 1));
  }

  void ExpectFullCycleAt(const Path& moved) {
    create_directories(moved.parent_path());
    rename(data(), moved);
    ExpectFullCycle({{"-D", moved}}, moved);
  }
};

TEST_F(Naming, WithATrailingSlash) { ExpectFullCycle({{"-D", data().native() + "/"}}, data()); }

TEST_F(Naming, Relatively) {
  ExpectFullCycle({.command = {"-D", "data"}, .directory = data().parent_path()}, data());
  ExpectFullCycle({.command = {"--pgdata=."}, .directory = data()}, data());
}

TEST_F(Naming, ThroughASymlink) {
  create_directory_symlink(data(), scratch_ / "link");
  ExpectFullCycle({{"-D", scratch_ / "link"}}, data());
}

TEST_F(Naming, ThroughPgdataUnlessTheOptionIsGiven) {
  ExpectFullCycle({.environment = {"PGDATA=" + data().native()}}, data());
  ExpectFullCycle({.command = {"-D", data()}, .environment = {"PGDATA=/nowhere"}}, data());
}

TEST_F(Naming, WithAwkwardCharacters) {
  ExpectFullCycleAt(scratch_ / "my data, \"d'été\" \\040 {} %s\n#1");
}

TEST_F(Naming, LongerThanASocketAddress) {
  ExpectFullCycleAt(scratch_ / std::string(200, 'a') / std::string(200, 'b'));
}

TEST_F(Naming, WithASymlinkedSlruDirectory) {
  rename(Xact(), scratch_ / "elsewhere");
  create_directory_symlink(scratch_ / "elsewhere", Xact());
  ExpectFullCycle({{"-D", data()}}, data());
}

TEST_F(Naming, WithWindowsLineEndsInPgVersion) {
  WriteFile(data() / "PG_VERSION", version().Name() + "\r\n");
  ExpectFullCycle({{"-D", data()}}, data());
}

TEST_F(Naming, TheModeInAnyLetterCase) {
  EXPECT_EQ(Mount(data(), {"--mode", "CHECKPOINT"}).Status().at("mode"), "checkpoint");
  EXPECT_EQ(Mount(data(), {"--mode", "Strict"}).Status().at("mode"), "strict");
}

using Status = Naming;

TEST_F(Status, AndUnmountExitWithThreeWhenNothingIsMounted) {
  const Listing before = ListTree(data());
  const Outcome status = Clogfs({"status"});
  EXPECT_EQ(status.exit_code, 3);
  EXPECT_TRUE(Mentions(status.out, "is not mounted"));
  ExpectError(Clogfs({"unmount"}), 3, "is not mounted");
  EXPECT_EQ(Differences(before, ListTree(data())), "");
}

TEST_F(Status, FailsWhenItsOutputIsLost) {
  const Mount mount(data());
  ExpectError(lab::Run({{"sh", "-c", R"(exec "$0" status -D "$1" >/dev/full)", lab::ClogfsBinary(),
                         data()}}),
              1, "standard output");
}

// Monitoring depends on these names.
TEST_F(Status, HasTheSameJsonKeysMountedOrNot) {
  const std::string pinned =
      "adoptions barriers barriers_failed clogfs_version control_writes copies_mended "
      "data_directory dead_mounts deferring files_synced fsyncs_deferred fsyncs_received "
      "fuse_requests healed_segments keeper_pid largest_barrier_files last_scrub_time latencies "
      "log_file lost_segments member_space_used mode mounted multixact_space_used page_writes "
      "pages_healed pages_lost pages_recorded pages_unprotected postgres_version protected resting "
      "scrub_passes scrub_segments scrub_segments_done server_bypassing server_pid sync_method "
      "unprotected_reason worker_pid worker_restarts xid_space_used ";
  const auto keys = [&](bool mounted) {
    const auto status = nlohmann::json::parse(Clogfs({"status", "--format", "JSON"}).out);
    EXPECT_EQ(status.at("mounted"), mounted);
    std::string names;
    for (const auto& item : status.items()) names += item.key() + " ";
    return names;
  };
  EXPECT_EQ(keys(false), pinned);
  const Mount mount(data());
  EXPECT_EQ(keys(true), pinned);
}

}  // namespace
}  // namespace clogfs::test
