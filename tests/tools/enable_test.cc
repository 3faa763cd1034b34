// enable and disable, on a system where systemd is installed and does not run. It does in
// systemd_guest_test.cc, and Patroni in patroni_test.cc.

#include <fmt/core.h>

#include "tests/postgres/workload.h"
#include "tests/tools/tools_fixture.h"

namespace clogfs::test {
namespace {

class Enabling : public InstalledFixture {
 protected:
  std::string Bindir() const override { return "/usr/lib/postgresql/" + DebianVersion() + "/bin"; }
  Words Packages() const override { return {"systemd", "postgresql-common"}; }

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
  std::string ThereAndBack(const Path& folder, const Words& enable,
                           const std::function<void()>& meanwhile) {
    served_.insert(folder);
    const auto dry = [](Words words) { return words.emplace_back("--dry-run"), words; };
    const std::string before = Etc();
    EXPECT_TRUE(Mentions(Says(dry(enable), folder), "clogfs: would "));
    EXPECT_EQ(Etc(), before);
    EXPECT_EQ(StatusOf(folder).at("mounted"), false);

    std::string said = Says(enable, folder);
    const std::string enabled = Etc();
    EXPECT_NE(enabled, before);
    EXPECT_TRUE(Mentions(Says(enable, folder), "nothing needs changing"));
    meanwhile();
    EXPECT_TRUE(Mentions(Says(dry({"disable"}), folder), "clogfs: would "));
    EXPECT_EQ(Etc(), enabled);

    Says({"disable"}, folder);
    EXPECT_EQ(Etc(), before);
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
    const std::string line =
        rig::RunOrThrow({{"systemd-escape", "--path", "--template", "clogfs@.service", folder}});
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
  const std::string said = ThereAndBack(data(), {"enable"}, [&] {
    EXPECT_TRUE(exists("/etc/systemd/system/multi-user.target.wants" / Path(ServiceFor(data()))));
    EXPECT_TRUE(
        Eventually([&] { return Checkpoints(), StatusOf(data()).at("protected") == true; }));
    EXPECT_TRUE(ServedByClogfs(data()));
    EXPECT_EQ(StatusOf(data()).at("mode"), "checkpoint");
    cluster().Stop();
    EXPECT_TRUE(Eventually([&] { return remove(Xact() / "0000"); }));
    cluster().Start();
    EXPECT_GT(StatusOf(data()).at("pages_healed"), 0);
  });
  EXPECT_TRUE(Mentions(said, "attached to the running server"));
  workload.Verify(cluster());
}

TEST_F(Enabling, DebiansUnitGetsThePackagedDropInUnlessItsCommandIsTheAdministrators) {
  const Path folder = scratch_ / "debian";
  rig::RunOrThrow(
      {{"pg_createcluster", DebianVersion(), "main", "--datadir", folder, "--", "--no-sync"}});
  const std::string unit = "postgresql@" + DebianVersion() + "-main.service";
  ThereAndBack(folder / "", {"enable"},
               [&] { EXPECT_TRUE(Mentions(AsSystemdSees(unit), "exec clogfs run")); });

  const Path own = "/etc/systemd/system/postgresql@.service.d/a.conf";
  create_directory(own.parent_path());
  WriteFile(own, "[Service]\r\nExecStart=\r\nExecStart=/bin/nice pg_ctlcluster %i start\r\n");
  ThereAndBack(folder, {"enable"}, [&] {
    const std::string seen = AsSystemdSees(unit);
    EXPECT_TRUE(Mentions(seen, "/bin/nice"));
    EXPECT_TRUE(Mentions(seen, "After: " + ServiceFor(folder)));
  });
}

TEST_F(Enabling, DisableCleansUpAfterAClusterThatWasDroppedFirst) {
  const Path folder = "/var/lib/postgresql/" + DebianVersion() + "/main";
  const std::string before = Etc();
  for (const bool is_unmounted : {false, true}) {
    rig::RunOrThrow({{"pg_createcluster", DebianVersion(), "main", "--", "--no-sync"}});
    Says({"enable"}, folder);
    if (is_unmounted) Says({"unmount"}, folder);
    rig::Run({{"pg_dropcluster", DebianVersion(), "main"}});
    Says({"disable"}, folder / "");
    EXPECT_EQ(Etc(), before);
    rig::Run({{"pg_dropcluster", DebianVersion(), "main"}});
    remove_all(folder);
    EXPECT_EQ(rig::Run(Call({"disable"}, folder)).exit_code, 4);
  }
}

TEST_F(Enabling, AnUnpackedTreeThatSystemdWouldNotFindIsRefused) {
  rig::RunOrThrow({{"cp", "-r", "--parents", "/usr/bin/clogfs", "/usr/share/clogfs",
                    "/usr/lib/systemd/system/clogfs@.service", scratch_.path()}});
  const std::string before = Etc();
  EXPECT_TRUE(FailsSaying({{scratch_ / "usr/bin/clogfs", "enable", "-D", data()}}, "/usr/local"));
  EXPECT_EQ(Etc(), before);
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
  ThereAndBack(data(), {"enable"},
               [&] { EXPECT_TRUE(Mentions(AsSystemdSees(pgdg), "clogfs run --optional")); });

  const Path odd = OddlyNamedCopy();
  create_directory_symlink(odd, scratch_ / "a link");
  WriteFile("/etc/systemd/system/db.service",
            fmt::format("[Service]\nExecStart={}/pg_ctl start -D \"{}\"\n", Bindir(),
                        (scratch_ / "a link").native()));
  ThereAndBack(odd, {"enable"}, [&] {
    const std::string seen = AsSystemdSees("db.service");
    EXPECT_TRUE(Mentions(seen, "After: " + ServiceFor(odd)));
    EXPECT_TRUE(Mentions(seen, "50\\\\x25"));  // The check's argument has kept its escapes.
  });
}

TEST_F(Enabling, PatroniGetsAWrappedBinDirOnlyWithConsentToVisibleMounts) {
  cluster().Start();
  cluster().Stop();
  const Path file = "/etc/patroni/a.yml";
  create_directory(file.parent_path());
  for (const std::string& bin_dir :
       {"    bin_dir: \"" + Bindir() + "\" # here\r\n", std::string()}) {
    WriteFile(file, "postgresql:\r\n" + bin_dir + "    data_dir: " + data().native());
    permissions(file, std::filesystem::perms(0600));
    rig::GiveToClusterUser(file);
    EXPECT_TRUE(FailsSaying(Call({"enable"}, data()), "--visible"));
    ThereAndBack(data(), {"enable", "--visible"}, [&] {
      const std::string text = ReadFile(file);
      const size_t start = text.find("\n    bin_dir: '") + 15;
      const Path wrapped = text.substr(start, text.find('\'', start) - start);
      const rig::Process server(
          {{wrapped / "postgres", "-D", data(), "-k", data().parent_path()}, rig::ClusterUser()},
          cluster().LogFile());
      EXPECT_TRUE(ServedByClogfs(data())) << cluster().LogTail();
      StopServer(data());
    });
  }

  rename(file, "/etc/elsewhere.yml");
  WriteFile(data() / "patroni.dynamic.json", "{}");
  EXPECT_TRUE(FailsSaying(Call({"enable", "--visible"}, data()), "--patroni FILE"));
  const std::string before = ReadFile("/etc/elsewhere.yml");
  ThereAndBack(data(), {"enable", "--visible", "--patroni", "/etc/elsewhere.yml"}, [] {});
  EXPECT_EQ(ReadFile("/etc/elsewhere.yml"), before);
}

TEST_F(Enabling, DisableKeepsTheOnlyGoodCopyAndNamesWhatItDidNotWrite) {
  const std::string others = "/dev/vdb /srv ext4 defaults 0 0\n";
  WriteFile("/etc/fstab", "clogfs " + Control().native() + " clogfs nofail 0 0\n" + others);
  EXPECT_TRUE(Mentions(Says({"enable"}, data()), "/etc/fstab starts clogfs already"));
  served_.insert(data());
  cluster().Start();
  EXPECT_TRUE(ServedByClogfs(data()));
  cluster().Stop();

  const Path own = "/etc/systemd/system/db.service.d/mine.conf";
  create_directory(own.parent_path());
  WriteFile(own, "[Unit]\nWants=" + ServiceFor(data()) + "\n");
  EXPECT_TRUE(FailsSaying(Call({"disable"}, data()), own.native() + " still starts clogfs"));
  EXPECT_EQ(ReadFile("/etc/fstab"), others);
  ASSERT_TRUE(remove(own));

  ASSERT_TRUE(remove(Xact() / "0000"));
  EXPECT_TRUE(Mentions(Says({"disable"}, data()), "finds damage"));
  EXPECT_TRUE(Succeeds(Call({"repair", "--apply"}, data())));
  EXPECT_TRUE(Mentions(Says({"disable"}, data()), "can undo the last repair"));
}

}  // namespace
}  // namespace clogfs::test
