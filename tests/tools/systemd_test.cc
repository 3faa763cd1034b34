// The units and drop-ins. systemd does not run here: it checks and parses them, and the tests then
// run their command lines in the order that it would. It does in systemd_guest_test.cc.

#include <fmt/core.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <regex>

#include "tests/postgres/workload.h"
#include "tests/tools/tools_fixture.h"

namespace clogfs::test {
namespace {

const std::string kMajor = DebianVersion();
const std::string kDebianBindir = "/usr/lib/postgresql/" + kMajor + "/bin";
const std::string kDebianUnit = "postgresql@" + kMajor + "-main.service";
const std::string kDebianData = "/var/lib/postgresql/" + kMajor + "/main";
const std::string kPgdgUnit = "postgresql-" + kMajor + ".service";
const Path kPgdgData = "/var/lib/pgsql/" + kMajor + "/data";
constexpr const char* kNotifySocket = "/run/notify";

// The settings of the PGDG unit that bear on clogfs.
constexpr const char* kPgdgUnitText = R"([Service]
Type=notify
User=postgres
Environment=PGDATA=/var/lib/pgsql/{0}/data/
ExecStart=/usr/pgsql-{0}/bin/postgres -D ${{PGDATA}}
KillMode=mixed
KillSignal=SIGINT
)";

// A unit with its drop-ins, as systemd understands it.
class Unit {
 public:
  explicit Unit(const std::string& name) {
    rig::Launch verify{{"systemd-analyze", "verify", "--man=no", name}};
    const Outcome outcome = rig::Run(verify);
    EXPECT_EQ(outcome.exit_code, 0);
    EXPECT_EQ(outcome.out + outcome.err, "") << name;
    verify.environment = {"SYSTEMD_LOG_LEVEL=debug"};
    dump_ = rig::Run(verify).out;
  }

  // The first group of the pattern, or nothing.
  std::string Find(const std::string& pattern) const {
    std::smatch match;
    return std::regex_search(dump_, match, std::regex(pattern)) ? match.str(1) : "";
  }

  // systemd quotes the line for a shell, which is left to fill in variables as systemd would.
  rig::Launch Command(const std::string& setting) const {
    std::string line = Find("-> " + setting + ":\\s+Command Line: (.*)");
    line = std::regex_replace(line, std::regex(R"re("\\(\$\w+)")re"), "$1");
    line = std::regex_replace(line, std::regex(R"(\\\$\{)"), "$${");
    line = std::regex_replace(line, std::regex(R"(\\\$\\\$)"), "\\$$");
    EXPECT_NE(line, "") << setting;
    return {{"sh", "-c", "exec " + line},
            std::nullopt,
            {"CLOGFS_OPTIONS=--mode checkpoint", std::string("NOTIFY_SOCKET=") + kNotifySocket,
             Find("Environment: (PGDATA=.*)")}};
  }

 private:
  std::string dump_;
};

class NotifySocket {
 public:
  NotifySocket() : socket_(Checked(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket")) {
    sockaddr_un address{AF_UNIX};
    std::string(kNotifySocket).copy(address.sun_path, sizeof address.sun_path);
    const int on = 1;
    Checked(setsockopt(socket_.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on), "setsockopt");
    Checked(bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), "bind");
    permissions(kNotifySocket, std::filesystem::perms::all);
  }

  // Who first says READY=1, or 0 if nobody does.
  pid_t AwaitReady() const {
    for (pollfd readable{socket_.get(), POLLIN, 0}; poll(&readable, 1, 60'000) > 0;) {
      std::string text(256, '\0');
      alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
      iovec part{text.data(), text.size()};
      msghdr message{nullptr, 0, &part, 1, control.data(), control.size()};
      Checked(recvmsg(socket_.get(), &message, 0), "recvmsg");
      if (Mentions(text, "READY=1"))
        return reinterpret_cast<ucred*>(CMSG_DATA(CMSG_FIRSTHDR(&message)))->pid;
    }
    return 0;
  }

 private:
  const Descriptor socket_;
};

class Systemd : public InstalledFixture {
 protected:
  std::string Bindir() const override { return kDebianBindir; }
  Words Packages() const override { return {"systemd", "postgresql-common"}; }

  static void LinkDropIn(const std::string& unit, const std::string& name) {
    const Path folder = "/etc/systemd/system/" + unit + ".d";
    create_directories(folder);
    create_symlink("/usr/share/clogfs/systemd/" + name, folder / "clogfs.conf");
  }

  static void InstallPgdgUnit() {
    create_directory_symlink(Path(kDebianBindir).parent_path(), "/usr/pgsql-" + kMajor);
    WriteFile(Path("/lib/systemd/system") / kPgdgUnit, fmt::format(kPgdgUnitText, kMajor));
  }

  // The lab's cluster, reached through Debian's socket folder.
  rig::Cluster DebianCluster(const Path& data) {
    rig::RunOrThrow({{"pg_createcluster", kMajor, "main", "--port", rig::kPort, "--datadir", data,
                      "-o", "track_commit_timestamp=on", "-o", "max_prepared_transactions=8", "-o",
                      "dynamic_shared_memory_type=sysv", "--", "--auth=trust", "--no-sync"}});
    served_.insert(data);
    return {cluster().postgres(), "/run/postgresql", data};
  }

  static bool DaemonIsGone(const Path& data) {
    return Succeeds({{"flock", "--nonblock", data / "global", "true"}});
  }
};

TEST_F(Systemd, DebiansUnitStartsReloadsAndStopsTheServerUnderRun) {
  const rig::Cluster debian = DebianCluster(scratch_ / "not the default");
  LinkDropIn(kDebianUnit, "debian-run.conf");
  const Unit unit(kDebianUnit);

  ASSERT_TRUE(Succeeds(unit.Command("ExecStart")));
  EXPECT_TRUE(ServedByClogfs(debian.data()));
  EXPECT_EQ(StatusOf(debian.data()).at("mode"), "checkpoint");
  EXPECT_EQ(std::stoi(ReadFile(unit.Find("PIDFile: (.*)"))), PostmasterOf(debian.data()));
  EXPECT_EQ(MountPoints().size(), 0);
  // The server reads Debian's TLS key through a supplementary group.
  EXPECT_EQ(
      rig::RunOrThrow({{"ps", "-o", "supgid=", "-p", std::to_string(PostmasterOf(debian.data()))}}),
      rig::RunOrThrow({{"runuser", "-u", "postgres", "--", "sh", "-c", "ps -o supgid= -p $$"}}));
  const Workload workload(debian, "a");
  EXPECT_TRUE(Succeeds(unit.Command("ExecReload")));

  EXPECT_TRUE(Succeeds(unit.Command("ExecStop")));
  ASSERT_TRUE(Succeeds(unit.Command("ExecStart")));
  EXPECT_TRUE(ServedByClogfs(debian.data()));
  EXPECT_EQ(StatusOf(debian.data()).at("adoptions"), 0);
  workload.Verify(debian);
  EXPECT_TRUE(Succeeds(unit.Command("ExecStop")));
  EXPECT_TRUE(Eventually([&] { return DaemonIsGone(debian.data()); }));

  // Removing the package leaves a dangling link, and with it Debian's own unit.
  std::filesystem::remove_all("/usr/share/clogfs");
  EXPECT_FALSE(Mentions(Unit(kDebianUnit).Command("ExecStart").command.back(), "clogfs"));
}

TEST_F(Systemd, TheServiceMountsOnceAndStopsUnderARunningServer) {
  const rig::Cluster debian = DebianCluster(kDebianData);
  LinkDropIn(kDebianUnit, "debian-mount.conf");
  const Unit server(kDebianUnit);
  const std::string name = server.Find("Wants: (clogfs\\S+)");
  EXPECT_EQ(server.Find("After: (clogfs\\S+)"), name);
  const Unit service(name);
  // So that systemd takes no one process's death for the daemon's.
  EXPECT_EQ(service.Find("\\sType: (.*)"), "forking");
  EXPECT_EQ(service.Find("GuessMainPID: (.*)"), "no");

  EXPECT_TRUE(Succeeds(service.Command("ExecCondition")));
  ASSERT_TRUE(Succeeds(service.Command("ExecStart")));
  EXPECT_EQ(rig::Run(service.Command("ExecCondition")).exit_code, 1);
  EXPECT_TRUE(Succeeds({{"mountpoint", debian.data() / "global/pg_control"}}));
  ASSERT_TRUE(Succeeds(server.Command("ExecStart")));
  EXPECT_TRUE(ServedByClogfs(kDebianData));
  EXPECT_EQ(StatusOf(kDebianData).at("mode"), "checkpoint");
  const Workload workload(debian, "a");

  EXPECT_TRUE(Succeeds(service.Command("ExecReload")));
  EXPECT_EQ(StatusOf(kDebianData).at("upgrades"), 1);
  EXPECT_TRUE(Succeeds(service.Command("ExecStop")));
  EXPECT_TRUE(DaemonIsGone(kDebianData));
  EXPECT_TRUE(Succeeds(server.Command("ExecStop")));
  ASSERT_TRUE(Succeeds(server.Command("ExecStart")));
  workload.Verify(debian);
}

TEST_F(Systemd, OnlyDamageKeepsTheServerDown) {
  const rig::Cluster debian = DebianCluster(kDebianData);
  LinkDropIn(kDebianUnit, "debian-run.conf");
  const Unit server(kDebianUnit);
  EXPECT_EQ(server.Find("OOMPolicy: (.*)"), "continue");
  const Unit service("clogfs@var-lib-postgresql-" + kMajor + "-main.service");
  // The scratch system's own device, which on a nodev mount even root cannot open.
  ASSERT_EQ(mount(nullptr, "/dev/fuse", nullptr, MS_REMOUNT | MS_BIND | MS_NODEV, nullptr), 0);
  EXPECT_TRUE(Succeeds(service.Command("ExecStart")));
  EXPECT_TRUE(Succeeds(server.Command("ExecStart")));
  EXPECT_EQ(StatusOf(kDebianData).at("mounted"), false);
  EXPECT_EQ(debian.Connect().Number("select 1"), 1);
  const Outcome doctor = rig::Run({{"clogfs", "doctor", "--seconds", "1", "-D", kDebianData}});
  EXPECT_TRUE(Mentions(doctor.out, "clogfs.conf\" sets clogfs up for it"));
  EXPECT_TRUE(Succeeds(server.Command("ExecStop")));

  ASSERT_EQ(mount(nullptr, "/dev/fuse", nullptr, MS_REMOUNT | MS_BIND, nullptr), 0);
  remove(debian.data() / "pg_xact/0000");
  EXPECT_TRUE(FailsSaying(service.Command("ExecStart"), "pg_xact/0000"));
  EXPECT_TRUE(FailsSaying(server.Command("ExecStart"), "pg_xact/0000"));
}

TEST_F(Systemd, AMountDropInStartsTheServerUnlessTheServiceHasFailed) {
  InstallPgdgUnit();
  LinkDropIn(kDebianUnit, "debian-mount.conf");
  LinkDropIn(kPgdgUnit, "pgdg-mount.conf");
  // A stand-in, for which the unit that FAILED names has failed.
  WriteFile(scratch_ / "systemctl", "#!/bin/sh\n[ \"$*\" = \"--quiet is-failed $FAILED\" ]\n");
  permissions(scratch_ / "systemctl", std::filesystem::perms(0755));
  for (const std::string& name : {kDebianUnit, kPgdgUnit}) {
    const Unit server(name);
    rig::Launch check = server.Command("ExecStartPre");
    check.command.insert(check.command.begin(),
                         {"env", "PATH=" + scratch_.path().native() + ":/bin"});
    EXPECT_TRUE(Succeeds(check));
    check.environment.push_back("FAILED=" + server.Find("Wants: (clogfs\\S+)"));
    EXPECT_EQ(rig::Run(check).exit_code, 1);
  }
}

TEST_F(Systemd, ThePgdgUnitsMainProcessIsThePostmasterAndTheDaemonEndsBeforeItWouldBeKilled) {
  InstallPgdgUnit();
  std::filesystem::create_directories(kPgdgData.parent_path());
  create_directory_symlink(data(), kPgdgData);
  cluster().Configure({{"unix_socket_directories", data().parent_path()}});
  LinkDropIn(kPgdgUnit, "pgdg-run.conf");
  const Unit unit(kPgdgUnit);

  const NotifySocket notifications;
  rig::Process main(unit.Command("ExecStart"), cluster().LogFile());
  ASSERT_EQ(notifications.AwaitReady(), main.pid()) << cluster().LogTail();
  const Workload workload(cluster(), "a");  // So it was the server that said so.
  EXPECT_EQ(PostmasterOf(data()), main.pid());
  EXPECT_TRUE(ServedByClogfs(data()));
  EXPECT_EQ(MountPoints().size(), 0);

  const pid_t keeper = StatusOf(data()).at("keeper_pid");
  kill(keeper, SIGSTOP);  // So that the daemon is slow to end.
  main.Signal(SIGINT);
  EXPECT_EQ(main.Wait(), 0);
  rig::Launch after_stop = unit.Command("ExecStopPost");
  after_stop.user = rig::ClusterUser();
  rig::Process waiting(after_stop, scratch_ / "journal");
  EXPECT_TRUE(Eventually([&] {
    return ReadFile(fmt::format("/proc/{}/syscall", waiting.pid()))
        .starts_with(fmt::format("{} ", SYS_flock));
  }));
  kill(keeper, SIGCONT);
  EXPECT_EQ(waiting.Wait(), 0);
  EXPECT_TRUE(DaemonIsGone(data()));
  EXPECT_TRUE(workload.HoldsOnceStarted(cluster()));
}

TEST_F(Systemd, ThePgdgUnitWantsTheServiceForItsOwnDataDirectory) {
  InstallPgdgUnit();
  LinkDropIn(kPgdgUnit, "pgdg-mount.conf");
  const Unit server(kPgdgUnit);
  const std::string name = server.Find("Wants: (clogfs\\S+)");
  EXPECT_EQ(server.Find("After: (clogfs\\S+)"), name);
  EXPECT_TRUE(Mentions(Unit(name).Command("ExecStart").command.back(), kPgdgData.native() + " "));
}

}  // namespace
}  // namespace clogfs::test
