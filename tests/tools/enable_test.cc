// enable and disable, on a system where systemd is installed and does not run. It does in
// systemd_guest_test.cc, and Patroni in patroni_test.cc.

#include <fmt/core.h>

#include "fusefs/mounts/daemon_lock.h"
#include "fusefs/watch/watch_lock.h"
#include "tests/postgres/workload.h"
#include "tests/tools/tools_fixture.h"

namespace clogfs::test {
namespace {

class Enabling : public InstalledFixture {
 protected:
  std::string Bindir() const override { return "/usr/lib/postgresql/" + DebianVersion() + "/bin"; }
  Words Packages() const override { return {"systemd", "postgresql-common", "strace"}; }

  static rig::Launch Call(Words words, const Path& folder) {
    words.insert(words.begin(), "clogfs");
    words.insert(words.end(), {"-D", folder});
    return {words};
  }
  static std::string Says(const Words& words, const Path& folder) {
    return rig::RunOrThrow(Call(words, folder));
  }

  // Names, links' targets, owners, modes and contents.
  static std::string Etc() {
    return rig::RunOrThrow({{"sh", "-c",
                             "find /etc/systemd /etc/fstab /etc/patroni /etc/clogfs "
                             "-printf '%p %l %u %m\\n' -type f -exec cksum {} + 2>&1 | sort"}});
  }

  // Each command twice, and first as a dry run. Returns what enable said.
  std::string ThereAndBack(const Path& folder, const std::function<void()>& meanwhile) {
    served_.insert(folder);
    const auto dry = [](Words words) { return words.emplace_back("--dry-run"), words; };
    const std::string before = Etc();
    EXPECT_TRUE(Mentions(Says(dry({"enable"}), folder), "clogfs: would "));
    EXPECT_EQ(Etc(), before);
    EXPECT_EQ(StatusOf(folder).at("mounted"), false);

    std::string said = Says({"enable"}, folder);
    const std::string enabled = Etc();
    EXPECT_NE(enabled, before);
    EXPECT_TRUE(Mentions(Says({"enable"}, folder), "nothing needs changing"));
    meanwhile();
    EXPECT_TRUE(Mentions(Says(dry({"disable"}), folder), "clogfs: would "));
    EXPECT_EQ(Etc(), enabled);

    Says({"disable"}, folder);
    EXPECT_EQ(Etc(), before);
    EXPECT_EQ(FindWatcher(folder), 0);
    EXPECT_EQ(StatusOf(folder).at("mounted"), false);
    EXPECT_FALSE(exists(folder / "global/pgsql_tmp.clogfs"));
    EXPECT_TRUE(Mentions(Says({"disable"}, folder), "nothing needs changing"));
    return said;
  }

  static std::string AsSystemdSees(const std::string& unit) {
    rig::Launch verify{{"systemd-analyze", "verify", "--man=no", unit}};
    const Outcome outcome = rig::Run(verify);
    EXPECT_EQ(outcome.out + outcome.err, "");
    verify.environment = {"SYSTEMD_LOG_LEVEL=debug"};
    return rig::Run(verify).out;
  }

  static std::string ServiceFor(const Path& folder) {
    const std::string line = rig::RunOrThrow(
        {{"systemd-escape", "--path", "--template", "clogfs-watch@.service", folder}});
    return line.substr(0, line.size() - 1);
  }

  Path OddlyNamedCopy() const {
    Path copy = data().parent_path() / "my pg-1 50%'$x\u00e9";
    rig::RunOrThrow({{"cp", "-a", data(), copy}});
    return copy;
  }

  void Checkpoints() {
    for (int i = 0; i < 3; ++i) cluster().Connect().Query("select txid_current(); checkpoint");
  }
};

TEST_F(Enabling, AServerThatIsStartedByHandIsProtectedNowAndAfterARestart) {
  cluster().Start();
  const Workload workload(cluster(), "a");
  const std::string said = ThereAndBack(data(), [&] {
    EXPECT_TRUE(exists("/etc/systemd/system/basic.target.wants" / Path(ServiceFor(data()))));
    EXPECT_TRUE(
        Eventually([&] { return Checkpoints(), StatusOf(data()).at("protected") == true; }));
    EXPECT_TRUE(ServedByClogfs(data()));
    EXPECT_EQ(StatusOf(data()).at("mode"), "checkpoint");
    cluster().Stop();
    EXPECT_TRUE(remove(Xact() / "0000"));
    cluster().Start();
    EXPECT_GT(StatusOf(data()).at("pages_healed"), 0);
  });
  EXPECT_TRUE(Mentions(said, "attached to the running server"));
  workload.Verify(cluster());
}

TEST_F(Enabling, MountsThatWereMadeByHandGiveWayAndTheirOptionsStay) {
  served_.insert(data());
  for (Words mount : {Words{"mount"}, Words{"mount", "--visible"}}) {
    const bool is_visible = mount.size() == 2;
    mount.insert(mount.end(), {"--mode", "strict", "--reserve-mib", "7", "--allow-damage"});
    Says(mount, data());
    cluster().Start();
    EXPECT_EQ(bool{Mentions(Says({"upgrade"}, data()), "clogfs enable")}, is_visible);
    const std::string said = Says({"enable"}, data());
    EXPECT_TRUE(Mentions(said, "attached to the running server"));
    EXPECT_FALSE(Mentions(said, "allow-damage"));
    EXPECT_EQ(StatusOf(data()).at("mounts_hidden"), true);
    EXPECT_EQ(StatusOf(data()).at("mode"), "strict");
    cluster().Stop();
    EXPECT_TRUE(Eventually([&] { return StatusOf(data()).at("mounted") == false; }));
    cluster().Start();
    EXPECT_EQ(StatusOf(data()).at("mode"), "strict");
    EXPECT_EQ(StatusOf(data()).at("reserve_bytes"), 7 << 20);
    cluster().Stop();
    Says({"disable"}, data());
  }
}

TEST_F(Enabling, AnOptionStaysUntilItIsGivenAgain) {
  served_.insert(data());
  const std::string before = Etc();
  cluster().Start();
  Says({"enable", "--mode", "STRICT", "--reserve-mib=7"}, data());
  EXPECT_EQ(StatusOf(data()).at("mode"), "strict");
  EXPECT_TRUE(Mentions(Says({"enable"}, data()), "nothing needs changing"));
  Says({"unmount"}, data());
  EXPECT_TRUE(Mentions(Says({"enable"}, data()), "attached to the running server"));
  EXPECT_EQ(StatusOf(data()).at("mode"), "strict");

  EXPECT_TRUE(Mentions(Says({"enable", "--mode", "auto"}, data()), "next start"));
  EXPECT_TRUE(Mentions(Says({"enable"}, data()), "nothing needs changing"));
  cluster().Stop();
  cluster().Start();
  EXPECT_EQ(StatusOf(data()).at("mode"), "checkpoint");
  EXPECT_EQ(StatusOf(data()).at("reserve_bytes"), 7 << 20);

  cluster().Stop();
  Says({"mount", "--mode=strict"}, data());
  EXPECT_EQ(StatusOf(data()).at("mode"), "strict");
  cluster().Start();
  EXPECT_EQ(StatusOf(data()).at("reserve_bytes"), 7 << 20);
  Says({"disable"}, data());
  EXPECT_EQ(Etc(), before);
}

TEST_F(Enabling, AFileOfOptionsThatWasEditedBadlyKeepsNoServerDown) {
  served_.insert(data());
  Says({"enable", "--log-mib=8"}, data());
  const Path file = *std::filesystem::directory_iterator("/etc/clogfs");
  WriteFile(file, "# Mine.\r\n--mode Strict\r\n");
  cluster().Start();
  EXPECT_EQ(StatusOf(data()).at("mode"), "strict");
  cluster().Stop();

  WriteFile(file, "--mode=quick\n");
  cluster().Start();
  EXPECT_TRUE(Mentions(ReadFile(cluster().LogFile()), "cannot use"));
  EXPECT_TRUE(FailsSaying(Call({"enable"}, data()), "\"quick\" for --mode"));
}

TEST_F(Enabling, TheAttachWaitsUntilAShellHasLeftTheDataDirectory) {
  served_.insert(data());
  cluster().Start();
  std::optional<rig::Process> shell;
  shell.emplace(rig::Launch{.command = {"sleep", "600"}, .directory = data()}, scratch_ / "log");
  rig::Launch enable = Call({"enable"}, ".");
  enable.directory = data();
  const std::string waits = fmt::format("until PID {} has", shell->pid());
  EXPECT_TRUE(Mentions(rig::RunOrThrow(enable), waits));
  EXPECT_TRUE(Mentions(rig::Run(Call({"status"}, data())).out, waits));
  EXPECT_EQ(StatusOf(data()).at("mounted"), false);
  shell.reset();
  EXPECT_TRUE(Eventually([&] { return StatusOf(data()).at("mounted") == true; }));
}

TEST_F(Enabling, AnFstabLineAndAMountDropInGiveWayWithTheirVisibleMounts) {
  const Path folder = "/var/lib/postgresql/" + DebianVersion() + "/main";
  rig::RunOrThrow({{"pg_createcluster", DebianVersion(), "main", "--", "--no-sync"}});
  served_.insert(folder);
  const std::string unit = "postgresql@" + DebianVersion() + "-main.service";
  const Path drop_in = "/etc/systemd/system" / Path(unit + ".d") / "clogfs.conf";
  create_directory(drop_in.parent_path());
  create_symlink("/usr/share/clogfs/systemd/debian-mount.conf", drop_in);
  WriteFile("/etc/fstab", "clogfs " + folder.native() + "/pg_xact clogfs nofail 0 0\n");
  Says({"mount", "--visible", "--mode", "strict"}, folder);
  rig::RunOrThrow({{"pg_ctlcluster", DebianVersion(), "main", "start"}});

  Says({"enable"}, folder);
  EXPECT_EQ(StatusOf(folder).at("mounts_hidden"), true);
  EXPECT_EQ(ReadFile("/etc/fstab"), "");
  EXPECT_TRUE(Mentions(AsSystemdSees(unit), "exec clogfs run"));
  EXPECT_EQ(StatusOf(folder).at("mode"), "strict");

  EXPECT_TRUE(Succeeds({{"pg_dropcluster", "--stop", DebianVersion(), "main"}}));
  Says({"disable"}, folder);
  EXPECT_FALSE(exists(Path("/etc/clogfs")));
  EXPECT_FALSE(exists(drop_in.parent_path()));
}

TEST_F(Enabling, AnAttachThatFailsIsToldAndTheNextStartIsProtected) {
  served_.insert(data());
  cluster().Start();
  Descriptor lock = TryDaemonLock(FindDataDirectory(data()));
  ASSERT_TRUE(lock);
  EXPECT_TRUE(FailsSaying(Call({"enable"}, data()), "not attached"));
  lock.Close();
  cluster().Stop();
  cluster().Start();
  EXPECT_TRUE(ServedByClogfs(data()));
}

TEST_F(Enabling, DebiansUnitGetsThePackagedDropInUnlessItsCommandIsTheAdministrators) {
  const Path folder = scratch_ / "debian";
  rig::RunOrThrow(
      {{"pg_createcluster", DebianVersion(), "main", "--datadir", folder, "--", "--no-sync"}});
  const std::string unit = "postgresql@" + DebianVersion() + "-main.service";
  ThereAndBack(folder / "", [&] { EXPECT_TRUE(Mentions(AsSystemdSees(unit), "exec clogfs run")); });

  const Path own = "/etc/systemd/system/postgresql@.service.d/a.conf";
  create_directory(own.parent_path());
  WriteFile(own, "[Service]\r\nExecStart=\r\nExecStart=/bin/nice pg_ctlcluster %i start\r\n");
  ThereAndBack(folder, [&] {
    const std::string seen = AsSystemdSees(unit);
    EXPECT_TRUE(Mentions(seen, "/bin/nice"));
    EXPECT_FALSE(Mentions(seen, "clogfs run"));
    EXPECT_TRUE(Mentions(AsSystemdSees(ServiceFor(folder)), "Before: basic.target"));
  });
}

TEST_F(Enabling, UnderAPackagedUnitAFailedAttachOnlyWarnsSinceTheNextStartGoesAnotherWay) {
  const Path folder = scratch_ / "debian";
  rig::RunOrThrow(
      {{"pg_createcluster", DebianVersion(), "main", "--datadir", folder, "--", "--no-sync"}});
  rig::MakeClusterFolder(scratch_ / "elsewhere");
  rename(folder / "pg_xact", scratch_ / "elsewhere/xact");
  create_directory_symlink(scratch_ / "elsewhere/xact", folder / "pg_xact");
  served_.insert(folder);
  rig::RunOrThrow({{"pg_ctlcluster", DebianVersion(), "main", "start"}});
  create_directories(Path("/run/systemd/system"));
  WriteFile("/usr/bin/systemctl", "#!/bin/sh\n");

  const Outcome outcome = rig::Run(Call({"enable"}, folder));
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_TRUE(Mentions(outcome.err, "warning: cannot hide"));
  EXPECT_TRUE(Mentions(outcome.out, "debian-run.conf"));
  EXPECT_TRUE(Mentions(outcome.out, "when the server next starts"));
}

TEST_F(Enabling, DisableCleansUpAfterAClusterThatWasDroppedFirst) {
  const Path folder = "/var/lib/postgresql/" + DebianVersion() + "/main";
  const std::string before = Etc();
  rig::RunOrThrow({{"pg_createcluster", DebianVersion(), "main", "--", "--no-sync"}});
  Says({"enable"}, folder);
  EXPECT_TRUE(Succeeds({{"pg_ctlcluster", DebianVersion(), "main", "start"}}));
  EXPECT_TRUE(ServedByClogfs(folder));
  EXPECT_TRUE(Succeeds({{"pg_dropcluster", "--stop", DebianVersion(), "main"}}));
  EXPECT_FALSE(exists(folder));
  Says({"disable"}, folder / "");
  EXPECT_EQ(Etc(), before);
  EXPECT_EQ(FindWatcher(folder), 0);
  EXPECT_EQ(rig::Run(Call({"disable"}, folder)).exit_code, 4);
}

TEST_F(Enabling, AnUnpackedTreeThatSystemdWouldNotFindIsRefused) {
  rig::RunOrThrow({{"cp", "-r", "--parents", "/usr/bin/clogfs", "/usr/share/clogfs",
                    "/usr/lib/systemd/system/clogfs-watch@.service", scratch_.path()}});
  const std::string before = Etc();
  EXPECT_TRUE(FailsSaying({{scratch_ / "usr/bin/clogfs", "enable", "-D", data()}}, "/usr/local"));
  EXPECT_EQ(Etc(), before);
}

TEST_F(Enabling, AKernelThatCannotHoldAStartIsNamed) {
  const std::string before = Etc();
  for (const std::string fault : {"fanotify_init:error=ENOSYS", "fanotify_mark:error=EINVAL"}) {
    const Words enable = {"strace",
                          "--env=LSAN_OPTIONS=detect_leaks=0",
                          "-o",
                          "/dev/null",
                          "--inject=" + fault,
                          "clogfs",
                          "enable",
                          "-D",
                          data()};
    const Outcome outcome = rig::Run({enable});
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_TRUE(Mentions(outcome.err, "fanotify"));
    EXPECT_EQ(Etc(), before);
  }
}

TEST_F(Enabling, OtherUnitsAreFoundByTheirDataDirectory) {
  const std::string major = DebianVersion();
  const std::string pgdg = "postgresql-" + major + ".service";
  create_directory_symlink(Path(Bindir()).parent_path(), "/usr/pgsql-" + major);
  WriteFile("/lib/systemd/system" / Path(pgdg),
            fmt::format("[Service]\nEnvironment=PGDATA=/var/lib/pgsql/{0}/data/\n"
                        "ExecStart=/usr/pgsql-{0}/bin/postgres -D ${{PGDATA}}\n",
                        major));
  create_directory("/etc/systemd/system" / Path(pgdg + ".d"));
  WriteFile("/etc/systemd/system" / Path(pgdg + ".d") / "override.conf",
            "[Service]\nEnvironment=PGDATA=" + data().native() + "\n");
  WriteFile("/etc/systemd/system/backup.service",
            "[Service]\nExecStart=/bin/echo postgresql -D " + data().native() + "\n");
  ThereAndBack(data(),
               [&] { EXPECT_TRUE(Mentions(AsSystemdSees(pgdg), "clogfs run --optional")); });

  const Path odd = OddlyNamedCopy();
  create_directory_symlink(odd, scratch_ / "a link");
  WriteFile("/etc/systemd/system/db.service",
            fmt::format("[Service]\nExecStart={}/pg_ctl start -D \"{}\"\n", Bindir(),
                        (scratch_ / "a link").native()));
  const std::string said = ThereAndBack(odd, [&] {
    EXPECT_TRUE(exists("/etc/systemd/system/basic.target.wants" / Path(ServiceFor(odd))));
    EXPECT_TRUE(Mentions(AsSystemdSees(ServiceFor(odd)), "clogfs watch"));
  });
  EXPECT_TRUE(Mentions(said, "as db.service"));
}

TEST_F(Enabling, PatronisSettingsAreFoundAndLeftAsTheyAre) {
  const Path file = "/etc/patroni/a.yml";
  create_directory(file.parent_path());
  const std::string settings = "postgresql:\r\n    data_dir: " + data().native();
  WriteFile(file, settings);
  const std::string said = ThereAndBack(data(), [&] { EXPECT_EQ(ReadFile(file), settings); });
  EXPECT_TRUE(Mentions(said, "Patroni starts the server"));
}

TEST_F(Enabling, AClusterThatCannotBeMountedIsRefusedWithNothingChanged) {
  rig::MakeClusterFolder(scratch_ / "elsewhere");
  rename(Xact(), scratch_ / "elsewhere/xact");
  create_directory_symlink(scratch_ / "elsewhere/xact", Xact());
  const std::string before = Etc();
  for (const bool runs : {false, true}) {
    if (runs) cluster().Start();
    EXPECT_TRUE(FailsSaying(Call({"enable"}, data()), "leads it out of the data directory"));
    EXPECT_EQ(Etc(), before);
    EXPECT_EQ(FindWatcher(data()), 0);
  }

  cluster().Stop();
  served_.insert(data());
  Says({"mount", "--visible"}, data());
  EXPECT_TRUE(FailsSaying(Call({"enable"}, data()), "leads it out of the data directory"));
  EXPECT_EQ(StatusOf(data()).at("mounted"), true);
}

TEST_F(Enabling, DisableKeepsTheOnlyGoodCopyAndNamesWhatItDidNotWrite) {
  const std::string others = "/dev/vdb /srv ext4 defaults 0 0\n";
  Says({"enable"}, data());
  WriteFile("/etc/fstab", "clogfs " + Control().native() + " clogfs nofail 0 0\n" + others);
  permissions("/etc/fstab", std::filesystem::perms(0640));
  served_.insert(data());
  cluster().Start();
  EXPECT_TRUE(ServedByClogfs(data()));
  cluster().Stop();

  const Path own = "/etc/systemd/system/db.service.d/mine.conf";
  create_directory(own.parent_path());
  WriteFile(own, "[Unit]\nWants=" + ServiceFor(data()) + "\n");
  EXPECT_TRUE(FailsSaying(Call({"disable"}, data()), own.native() + " still starts clogfs"));
  EXPECT_EQ(ReadFile("/etc/fstab"), others);
  EXPECT_EQ(status(Path("/etc/fstab")).permissions(), std::filesystem::perms(0640));
  ASSERT_TRUE(remove(own));

  ASSERT_TRUE(remove(Xact() / "0000"));
  EXPECT_TRUE(Mentions(Says({"disable"}, data()), "finds damage"));
  EXPECT_TRUE(Succeeds(Call({"repair", "--apply"}, data())));
  EXPECT_TRUE(Mentions(Says({"disable"}, data()), "can undo the last repair"));
}

}  // namespace
}  // namespace clogfs::test
