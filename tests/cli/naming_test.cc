// Every command takes a data directory however it is spelled, and however it is laid out.

#include <sys/mount.h>

#include "tests/cli/invocation.h"

namespace clogfs::test {
namespace {

class Naming : public ClusterFixture {
 protected:
  // `how` says all but the program and the command.
  static rig::Launch Spelled(rig::Launch how, Words command) {
    command.insert(command.begin() + 1, how.command.begin(), how.command.end());
    command.insert(command.begin(), rig::ClogfsBinary());
    how.command = command;
    return how;
  }

  void ExpectFullCycle(const rig::Launch& how, const Path& real) {
    const rig::Launch plainly{{"-D", real}};
    const auto run = [&](const Words& command) { return rig::RunOrThrow(Spelled(how, command)); };
    const auto json = [&](Words command) {
      command.insert(command.end(), {"--format", "JSON"});
      const Outcome outcome = rig::Run(Spelled(how, command));
      EXPECT_EQ(outcome.err, "");
      return nlohmann::json::parse(outcome.out);
    };
    const Path segment = real / SlruPath(Slru::kXact, version()) / "0000";
    const Bytes page = ReadFile(segment);

    run({"mount", "--visible"});
    EXPECT_EQ(MountPoints().size(), 5U);
    WriteFile(scratch_ / "trace", "");
    rig::Process trace(Spelled(how, {"trace"}), scratch_ / "trace");
    ASSERT_TRUE(Eventually([&] { return !ReadFile(scratch_ / "trace").empty(); }));
    WriteAt(segment, 0, page);
    EXPECT_EQ(json({"status"}).at("page_writes"), 1);
    EXPECT_TRUE(Mentions(run({"status"}), real));
    EXPECT_TRUE(Mentions(run({"status", "--format", "prometheus"}), "\nclogfs_mounted{"));
    EXPECT_EQ(json({"check"}).at("checksums_verified"), true);
    EXPECT_EQ(json({"explain", "3"}).at("bits"), 1);
    for (const char* command : {"status", "check", "doctor"}) {
      EXPECT_EQ(json({command}).at("data_directory"), real.native());
    }
    rig::RunOrThrow(Spelled(plainly, {"unmount"}));
    EXPECT_EQ(trace.Wait(), 0);
    EXPECT_TRUE(Mentions(ReadFile(scratch_ / "trace"), "/0000"));

    remove(segment);
    const bool names_it = !how.command.empty();  // repair does not use PGDATA.
    rig::RunOrThrow(Spelled(names_it ? how : plainly, {"repair", "--apply"}));
    EXPECT_TRUE(ReadFile(segment) == page);

    const std::string show = R"(cd "$0" && stat -f -c %T global/pg_control)";
    EXPECT_TRUE(Mentions(run({"run", "--", "sh", "-c", show, real}), "fuse"));
    Words standing = {"mount"};
    if (is_symlink(segment.parent_path())) standing.emplace_back("--visible");
    rig::RunOrThrow(Spelled(plainly, standing));
    run({"unmount"});
    EXPECT_TRUE(MountPoints().empty());
  }

  void ExpectFullCycleAt(const Path& moved) {
    create_directories(moved.parent_path());
    rename(data(), moved);
    ExpectFullCycle({{"-D", moved}}, moved);
  }

  void LinkXactTo(const Path& folder) {
    rig::RunOrThrow({{"mv", Xact(), folder}});
    create_directory_symlink(folder, Xact());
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
  ExpectFullCycle({.environment = {"PGDATA=./data/"}, .directory = data().parent_path()}, data());
  ExpectFullCycle({.command = {"-D", data()}, .environment = {"PGDATA=/nowhere"}}, data());
}

TEST_F(Naming, WithAwkwardCharacters) {
  ExpectFullCycleAt(scratch_ / "my data, \"d'été\" \\040 {} %s\n#1");
}

TEST_F(Naming, LongerThanASocketAddress) {
  ExpectFullCycleAt(scratch_ / std::string(200, 'a') / std::string(200, 'b'));
}

TEST_F(Naming, WithASymlinkedSlruDirectory) {
  LinkXactTo(scratch_ / "elsewhere");
  ExpectFullCycle({{"-D", data()}}, data());
}

TEST_F(Naming, WithAnSlruDirectoryOnAnotherFilesystem) {
  const Path disk = scratch_ / "disk";
  create_directory(disk);
  Checked(mount("disk", disk.c_str(), "tmpfs", 0, "mode=0755"), "mount");
  LinkXactTo(disk / "xact");
  ExpectFullCycle({{"-D", data()}}, data());
  Checked(umount2(disk.c_str(), MNT_DETACH), "unmount");
  EXPECT_TRUE(Mentions(Clogfs({"check"}).out, "Mount the filesystem that it leads to"));
  EXPECT_EQ(Clogfs({"mount"}).exit_code, 4);
}

TEST_F(Naming, ACopyThatSharesTheSymlinkedDirectoryIsRefused) {
  LinkXactTo(scratch_ / "elsewhere");
  rig::RunOrThrow({{"cp", "-a", data(), scratch_ / "copy"}});
  const VisibleMount mount(data());
  ExpectError(RunClogfs({"mount", "--visible", "-D", scratch_ / "copy"}), 1, "must not share it");
  EXPECT_EQ(MountPoints().size(), 5U);
  EXPECT_TRUE(BecomesProtected(mount));
}

TEST_F(Naming, WithWindowsLineEndsInPgVersion) {
  WriteFile(data() / "PG_VERSION", version().Name() + "\r\n");
  ExpectFullCycle({{"-D", data()}}, data());
}

TEST_F(Naming, TheModeInAnyLetterCase) {
  EXPECT_EQ(VisibleMount(data(), {"--mode", "CHECKPOINT"}).Status().at("mode"), "checkpoint");
  EXPECT_EQ(VisibleMount(data(), {"--mode", "Strict"}).Status().at("mode"), "strict");
}

TEST_F(Naming, WithGroupAccessAMemberCanBackUpAHealedSegmentAndTheState) {
  rig::RunOrThrow({{"chmod", "-R", "g+rX", data().parent_path()}});
  ExpectFullCycle({{"-D", data()}}, data());
  const Bytes segment = ReadFile(Xact() / "0000");
  remove(Xact() / "0000");
  const VisibleMount mount(data());
  ASSERT_TRUE(Eventually([&] { return mount.Count("scrub_passes") > 0; }));

  const rig::User member{rig::ClusterUser().uid + 1, rig::ClusterUser().gid};
  const std::string backup = rig::RunOrThrow({{"tar", "-cf", "-", "-C", data(), "."}, member});
  EXPECT_NE(backup.find(segment), std::string::npos);
  EXPECT_NE(backup.find(ReadFile(Control())), std::string::npos);
  EXPECT_NE(rig::Run({{"touch", Xact() / "0000"}, member}).exit_code, 0);
  EXPECT_NE(rig::Run({{"touch", State() / "file"}, member}).exit_code, 0);
  EXPECT_EQ(rig::RunOrThrow({{"find", State(), "-perm", "/027"}}), "");
}

}  // namespace
}  // namespace clogfs::test
