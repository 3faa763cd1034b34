// The drop-ins under a real systemd. This takes over the machine, so it runs only in the guest of
// scripts/test-systemd.sh, one test in each boot. The servers run side by side to save boots.

#include <fmt/format.h>

#include <atomic>
#include <iostream>
#include <list>
#include <thread>

#include "lab/clogfs_program.h"
#include "rig/cluster.h"
#include "tests/expectations.h"
#include "tests/files.h"

namespace clogfs::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kInstallation = "/usr/lib/postgresql/15";
constexpr const char* kStartedByHand = "/var/lib/postgresql/pristine";

// The settings of the PGDG RPMs' unit that bear on clogfs.
constexpr const char* kUnitLikePgdgs = R"([Service]
Type=notify
User=postgres
Group=postgres
Environment=PGDATA=/var/lib/pgsql/{0}/data/
OOMScoreAdjust=-1000
ExecStart=/usr/pgsql-{0}/bin/postgres -D ${{PGDATA}}
ExecReload=/bin/kill -HUP $MAINPID
KillMode=mixed
KillSignal=SIGINT
TimeoutSec=0
[Install]
WantedBy=multi-user.target
)";

// Each try costs the emulator a process.
bool InTime(const std::function<bool()>& condition) {
  return rig::Eventually([&] { return condition() || (std::this_thread::sleep_for(500ms), false); },
                         180s);
}

void Step(const char* what) { std::cout << "-- " << what << std::endl; }

void ByHand(const std::string& verb) {
  const std::string options =
      fmt::format("-k /var/lib/postgresql -p {} -h '' -c shared_buffers=4MB", rig::kPort);
  rig::RunOrThrow(
      {{Path(kInstallation) / "bin/pg_ctl", verb, "-t", "600", "-D", kStartedByHand, "-o", options},
       rig::ClusterUser()});
}

struct Server {
  std::string drop_in;
  std::string name;  // Debian's for the cluster, or the NN of the PGDG unit.

  bool IsDebians() const { return drop_in.starts_with("debian"); }
  bool IsMounted() const { return drop_in.ends_with("mount"); }
  bool IsWatched() const { return drop_in == "none"; }
  Path Data() const {
    return IsDebians() ? "/var/lib/postgresql/15/" + name : "/var/lib/pgsql/" + name + "/data";
  }
  std::string Unit() const { return (IsDebians() ? "postgresql@15-" : "postgresql-") + name; }
  std::string DaemonsUnit() const {
    std::string path = Data().relative_path();
    std::ranges::replace(path, '/', '-');
    if (IsWatched()) return "clogfs-watch@" + path;
    return IsMounted() ? "clogfs@" + path : Unit();
  }
  Path Sockets() const { return "/var/lib/postgresql/" + drop_in; }
  Path AcknowledgedFile() const { return "/var/lib/acknowledged-" + drop_in; }
  rig::Connection Connect() const { return {Sockets(), "postgres"}; }

  nlohmann::json Status() const {
    const rig::Outcome outcome = rig::Run({{"clogfs", "status", "--format", "json", "-D", Data()}});
    return outcome.out.empty() ? nlohmann::json{{"error", outcome.err}}
                               : nlohmann::json::parse(outcome.out);
  }

  // Returns the status that showed it.
  nlohmann::json AwaitProtection() const {
    nlohmann::json status;
    const bool is_protected = InTime([&] {
      status = Status();
      return status["protected"] == true && status["pages_unprotected"] == 0 &&
             status["server_pid"].is_number() && status["server_bypassing"] == false &&
             status["keeper_pid"].is_number() && status["spare_pid"].is_number();
    });
    if (!is_protected) throw std::runtime_error(drop_in + " is not protected: " + status.dump());
    return status;
  }

  // Nothing has read the rows before, so each answer comes from pg_xact.
  void ExpectRows(const std::string& table, int64_t acknowledged) const {
    EXPECT_GT(acknowledged, 0) << drop_in;
    const std::string query =
        fmt::format("select count(*) from {} where n <= {}", table, acknowledged);
    EXPECT_EQ(Connect().Number(query), acknowledged) << drop_in;
  }
};

// The last has a unit that is not PGDG's, since the number in its name is not its version.
const std::array<Server, 5> kServers = {{{"debian-run", "run"},
                                         {"debian-mount", "mount"},
                                         {"pgdg-run", "15"},
                                         {"pgdg-mount", "14"},
                                         {"none", "16"}}};

// One session that commits rows 1, 2, 3 and so on, with checkpoints between, until its first error.
class Client {
 public:
  Client(const Server& to, const std::string& table)
      : server(to), thread_([this, table](const std::stop_token& stop) { Work(table, stop); }) {}

  // Waits for a checkpoint and some commits.
  testing::AssertionResult GoesOn() const {
    const int64_t target = acknowledged + kCommitsPerCheckpoint + 1;
    InTime([&] { return failed || acknowledged >= target; });
    if (failed) return testing::AssertionFailure() << server.drop_in << ": " << error_;
    return testing::AssertionResult(acknowledged >= target) << server.drop_in << " is stuck";
  }

  const Server& server;
  std::atomic<int64_t> acknowledged = 0;
  std::atomic<bool> failed = false;

 private:
  static constexpr int kCommitsPerCheckpoint = 10;

  void Work(const std::string& table, const std::stop_token& stop) try {
    rig::Connection session = server.Connect();
    session.Query(fmt::format("create table {} (n bigint)", table));
    while (!stop.stop_requested()) {
      session.Query(fmt::format("insert into {} values ({})", table, acknowledged + 1));
      if (++acknowledged % kCommitsPerCheckpoint == 0) session.Query("checkpoint");
      std::this_thread::sleep_for(200ms);  // The one emulated processor has more to do.
    }
  } catch (const rig::SqlError& error) {
    error_ = error.what();
    failed = true;
  }

  std::string error_;
  std::jthread thread_;
};

class SystemdGuest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(in_guest_) << "only scripts/test-systemd.sh may run this"; }

  void TearDown() override {
    if (in_guest_ && HasFailure()) std::cout << rig::Run({{"journalctl", "--lines=150"}}).out;
  }

  static void InstallPackage() {
    rig::RunOrThrow({{"dpkg", "--no-triggers", "--install", std::getenv("CLOGFS_DEB")}});
  }

  static void ForAllUnits(const std::string& verb) {
    rig::Launch systemctl{{"systemctl", verb}};
    for (const Server& server : kServers) systemctl.command.push_back(server.Unit());
    rig::RunOrThrow(systemctl);
  }

  // On a disk that systemd must unmount at shutdown.
  static void MakeRoomForClusters() {
    for (const std::string name : {"postgresql", "pgsql"}) {
      rig::MakeClusterFolder("/scratch/" + name);
      std::filesystem::create_directories("/var/lib/" + name);
      rig::AppendToFile("/etc/fstab", fmt::format("/scratch/{0} /var/lib/{0} none bind\n", name));
    }
    rig::RunOrThrow({{"mount", "-a"}});
    std::filesystem::remove_all("/etc/postgresql");
  }

  static void MakeCluster(const Server& server, const Path& pristine) {
    rig::MakeClusterFolder(server.Sockets());
    rig::MakeClusterFolder(server.Data().parent_path());
    rig::RunOrThrow({{"cp", "-a", pristine, server.Data()}});
    Path configuration = server.Data();
    if (server.IsDebians()) {
      rig::RunOrThrow({{"pg_createcluster", "15", server.name}});
      configuration = "/etc/postgresql/15/" + server.name;
    } else {
      std::filesystem::create_directory_symlink(kInstallation, "/usr/pgsql-" + server.name);
      WriteFile("/lib/systemd/system/" + server.Unit() + ".service",
                fmt::format(kUnitLikePgdgs, server.name));
    }
    WriteFile(configuration / "pg_hba.conf", "local all all trust\n");
    rig::AppendToFile(
        configuration / "postgresql.conf",
        fmt::format("unix_socket_directories = '{}'\nport = {}\nlisten_addresses = ''\n"
                    "ssl = off\nautovacuum = off\nshared_buffers = 4MB\n"
                    "track_commit_timestamp = on\n",
                    server.Sockets().native(), rig::kPort));
  }

  // As docs/setup.md has it.
  static void LinkDropIn(const Server& server) {
    const auto folder_for = [](const std::string& unit) {
      Path folder = "/etc/systemd/system/" + unit + ".service.d";
      create_directories(folder);
      return folder;
    };
    if (server.IsMounted()) {
      std::filesystem::create_symlink("/usr/share/clogfs/systemd/" + server.drop_in + ".conf",
                                      folder_for(server.Unit()) / "clogfs.conf");
    }
    WriteFile(
        folder_for(server.DaemonsUnit()) / "override.conf",
        fmt::format("[Service]\nEnvironment=\"CLOGFS_OPTIONS=--mode checkpoint --log-mib 4{}\"\n",
                    server.IsMounted() ? " --reserve-mib 7" : ""));
    if (server.IsMounted()) return;
    std::cout << rig::RunOrThrow(
        {{"clogfs", "enable", "--mode=strict", "--reserve-mib=7", "-D", server.Data()}});
  }

  void StartClients(const std::string& table) {
    for (const Server& server : kServers) clients_.emplace_back(server, table);
  }

  testing::AssertionResult ClientsGoOn() const {
    for (const Client& client : clients_) {
      if (testing::AssertionResult result = client.GoesOn(); !result) return result;
    }
    return testing::AssertionSuccess();
  }

  const bool in_guest_ = exists(Path("/etc/systemd/system/guest-job.service"));
  std::list<Client> clients_;
};

TEST_F(SystemdGuest, FirstBootNoClientNoticesKillsOrAnUpgrade) {
  Step("installing");
  InstallPackage();
  MakeRoomForClusters();
  const Path pristine = kStartedByHand;
  rig::RunOrThrow({{Path(kInstallation) / "bin/initdb", "--no-sync", "--wal-segsize=1", pristine},
                   rig::ClusterUser()});
  for (const Server& server : kServers) {
    MakeCluster(server, pristine);
    LinkDropIn(server);
  }

  Step("enabling under a server that was started by hand");
  ByHand("start");
  EXPECT_TRUE(Mentions(rig::RunOrThrow({{"clogfs", "enable", "-D", pristine}}), "attached"));
  rig::Connection session("/var/lib/postgresql", "postgres");
  session.Query("create table t as select 1 as n");
  EXPECT_TRUE(InTime([&] {
    session.Query("select txid_current(); checkpoint");
    return Mentions(rig::Run({{"clogfs", "status", "-D", pristine}}).out, "Protected");
  }));
  ByHand("stop");

  Step("starting");
  rig::RunOrThrow({{"systemctl", "daemon-reload"}});
  ForAllUnits("enable");
  ForAllUnits("start");
  for (const Server& server : kServers) {
    const nlohmann::json status = server.AwaitProtection();
    EXPECT_EQ(status.at("mode"), "checkpoint") << server.drop_in;
    EXPECT_EQ(status.at("reserve_bytes"), 7 << 20) << server.drop_in;
  }
  StartClients("before_reboot");
  ASSERT_TRUE(ClientsGoOn());

  const auto kill_each = [](const char* pid_key) {
    for (const Server& server : kServers) rig::KillAndAwait({server.AwaitProtection().at(pid_key)});
  };
  Step("killing each process");
  for (const char* pid_key : {"worker_pid", "spare_pid", "keeper_pid"}) kill_each(pid_key);
  ASSERT_TRUE(ClientsGoOn());

  Step("upgrading the package");
  InstallPackage();
  rig::RunOrThrow({{"systemctl", "daemon-reload"}});
  for (const Server& server : kServers) {
    const auto program_of = [&](const char* pid_key) {
      return read_symlink(Path("/proc") / server.AwaitProtection().at(pid_key).dump() / "exe");
    };
    EXPECT_TRUE(program_of("keeper_pid").native().ends_with("(deleted)"));
    rig::RunOrThrow(server.IsMounted() ? rig::Launch{{"systemctl", "reload", server.DaemonsUnit()}}
                                       : rig::Launch{{"clogfs", "upgrade", "-D", server.Data()}});
    EXPECT_EQ(program_of("keeper_pid"), std::filesystem::canonical("/usr/bin/clogfs"));
  }
  ASSERT_TRUE(ClientsGoOn());

  Step("rebooting");
  rig::RunOrThrow(
      {{"systemctl", "--no-block", "--job-mode=replace-irreversibly", "start", "reboot.target"}});
  for (const Client& client : clients_) {
    EXPECT_TRUE(InTime([&] { return client.failed.load(); })) << client.server.drop_in;
    WriteFile(client.server.AcknowledgedFile(), std::to_string(client.acknowledged));
  }
}

TEST_F(SystemdGuest, SecondBootNoRowIsLostToTheRebootADeadDaemonOrADeletedSegment) {
  for (const Server& server : kServers) {
    const nlohmann::json status = server.AwaitProtection();
    EXPECT_EQ(status.at("last_stop"), "clean") << server.drop_in;
    EXPECT_EQ(status.at("adoptions"), 0) << server.drop_in;
  }
  EXPECT_TRUE(remove(Path(kStartedByHand) / "pg_xact/0000"));
  ByHand("start");
  EXPECT_EQ(rig::Connection("/var/lib/postgresql", "postgres").Number("select n from t"), 1);
  ByHand("stop");
  ForAllUnits("start");  // This only waits for the boot's own start.
  const std::string shutdown =
      rig::RunOrThrow({{"journalctl", "--boot=-1", "--output=cat", "_PID=1"}});
  EXPECT_TRUE(Mentions(shutdown, "Unmounted scratch.mount"));
  EXPECT_FALSE(Mentions(shutdown, "Failed"));
  for (const Server& server : kServers) {
    server.ExpectRows("before_reboot", std::stoll(ReadFile(server.AcknowledgedFile())));
  }

  Step("killing all of the daemon");
  StartClients("after_reboot");
  ASSERT_TRUE(ClientsGoOn());
  for (const Server& server : kServers) {
    rig::KillTogether(lab::DaemonProcesses(server.Status()));
  }
  for (const Server& server : kServers) {
    EXPECT_TRUE(InTime([&] { return server.Status()["dead_mounts"] == false; })) << server.drop_in;
  }
  for (const Client& client : clients_) {
    std::cout << "the session under " << client.server.drop_in
              << (client.GoesOn() ? " went on\n" : " ended\n");
  }
  ForAllUnits("restart");
  for (const Server& server : kServers) {
    EXPECT_EQ(server.AwaitProtection().at("daemon_deaths"), 1) << server.drop_in;
  }

  Step("deleting a segment");
  ForAllUnits("stop");
  for (const Server& server : kServers) {
    if (server.IsMounted()) rig::RunOrThrow({{"systemctl", "stop", server.DaemonsUnit()}});
    EXPECT_TRUE(remove(server.Data() / "pg_xact/0000"));
  }
  ForAllUnits("start");
  for (const Client& client : clients_) {
    EXPECT_GT(client.server.AwaitProtection().at("pages_healed"), 0) << client.server.drop_in;
    client.server.ExpectRows("after_reboot", client.acknowledged);
  }

  Step("enabling in the place of a mount drop-in");
  for (const Server& server : kServers) {
    if (!server.IsMounted()) continue;
    const Client client(server, "while_enabling");
    std::cout << rig::RunOrThrow({{"clogfs", "enable", "-D", server.Data()}});
    const nlohmann::json status = server.AwaitProtection();
    EXPECT_EQ(status.at("reserve_bytes"), 7 << 20) << server.drop_in;
    EXPECT_TRUE(Mentions(ReadFile(Path("/proc") / status.at("worker_pid").dump() / "cgroup"),
                         "clogfs-watch@"));
    EXPECT_TRUE(client.GoesOn());
  }

  Step("disabling");
  for (const Server& server : kServers)
    std::cout << rig::RunOrThrow({{"clogfs", "disable", "-D", server.Data()}});
  ForAllUnits("restart");
  for (const Client& client : clients_) {
    EXPECT_EQ(client.server.Status().at("mounted"), false) << client.server.drop_in;
    EXPECT_FALSE(exists(client.server.Data() / "global/pgsql_tmp.clogfs"));
    client.server.ExpectRows("after_reboot", client.acknowledged);
  }
}

}  // namespace
}  // namespace clogfs::test
