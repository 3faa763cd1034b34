// Two Patroni nodes and an etcd, each node's server under clogfs through the wrapper.

#include <fmt/core.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "clogengine/host/process_watch.h"
#include "tests/tools/tools_fixture.h"

namespace clogfs::test {
namespace {

constexpr std::chrono::seconds kPatience(180);
constexpr const char* kVisible = "CLOGFS_OPTIONS=--visible";

constexpr const char* kConfiguration = R"(
scope: test
name: {name}
restapi: {{listen: '{address}:8008', connect_address: '{address}:8008'}}
etcd: {{host: '127.0.0.1:2379'}}
watchdog: {{mode: 'off'}}
bootstrap:
  dcs:
    ttl: 20
    loop_wait: 1
    retry_timeout: 9
    maximum_lag_on_failover: 1073741824
    synchronous_mode: true
    synchronous_mode_strict: true
    postgresql:
      use_pg_rewind: true
      parameters: {{track_commit_timestamp: 'on', wal_keep_size: 1GB}}
  initdb: [no-sync]
  pg_hba: [host all all 127.0.0.0/8 trust, host replication all 127.0.0.0/8 trust]
postgresql:
  listen: '{address}:5432'
  connect_address: '{address}:5432'
  data_dir: '{home}/data'
  bin_dir: '{bin}'
  pgpass: '{home}/pgpass'
  basebackup: {{checkpoint: fast}}
  authentication:
    superuser: {{username: postgres}}
    replication: {{username: replicator}}
  parameters:
    unix_socket_directories: '{home}'
    shared_buffers: 2MB
    dynamic_shared_memory_type: sysv
)";

// The answer, or nothing if the server cannot give one.
std::string Ask(const rig::Cluster& server, const std::string& sql) {
  try {
    return server.Connect().Value(sql);
  } catch (const rig::SqlError&) {
    return "";
  }
}

class Node {
 public:
  Node(const std::string& name, const std::string& address, const rig::Installation& postgres,
       const Path& folder)
      : name_(name), home_(folder / name), server_(postgres, home_) {
    WriteFile(
        Configuration(),
        fmt::format(kConfiguration, fmt::arg("name", name), fmt::arg("address", address),
                    fmt::arg("home", home_.native()), fmt::arg("bin", (folder / "bin").native())));
    rig::GiveToClusterUser(Configuration());
  }

  // Kills this node's Patroni first, if one runs.
  void Start(const Words& environment = {kVisible}) {
    patroni_.emplace(rig::Launch{{"patroni", Configuration()}, rig::ClusterUser(), environment},
                     server_.LogFile());
  }

  // As when the machine fails, except that the daemon's mounts stay behind, dead.
  void Kill() {
    const nlohmann::json status = StatusOf(data());
    const pid_t postmaster = PostmasterOf(data());
    patroni_.reset();
    kill(postmaster, SIGSTOP);
    std::vector<pid_t> processes = rig::ChildrenOf(postmaster);
    processes.insert(processes.end(), {postmaster, status.at("spare_pid"), status.at("keeper_pid"),
                                       status.at("worker_pid")});
    rig::KillAndAwait(processes);
  }

  rig::Launch Patronictl(Words arguments) const {
    arguments.insert(arguments.begin(), {"patronictl", "-c", Configuration()});
    return {arguments, rig::ClusterUser()};
  }

  const std::string& name() const { return name_; }
  const rig::Cluster& server() const { return server_; }
  const Path& data() const { return server_.data(); }

 private:
  Path Configuration() const { return home_ / "patroni.yml"; }

  const std::string name_;
  const Path home_;
  const rig::Cluster server_;
  std::optional<rig::Process> patroni_;
};

// Clients that write to whichever node will have them, and remember what they were told.
class Clients {
 public:
  explicit Clients(const std::vector<const Node*>& nodes) {
    for (const Node* node : nodes) {
      for (int i = 0; i < 3; ++i) {
        threads_.emplace_back([this, node](const std::stop_token& stop) {
          while (!stop.stop_requested()) Write(node->server(), stop);
        });
      }
    }
  }

  // Each set holds the IDs of rows.
  struct Told {
    std::set<int64_t> committed;
    std::set<int64_t> rolled_back;
  };
  Told SoFar() const {
    const std::lock_guard lock(mutex_);
    return told_;
  }

 private:
  void Write(const rig::Cluster& server, const std::stop_token& stop) try {
    rig::Connection session = server.Connect();
    while (!stop.stop_requested()) {
      const int64_t id = ++last_id_;
      const bool commits = id % 5 != 0;
      session.Query(fmt::format("begin; savepoint s; insert into entries values ({}); {}", id,
                                commits ? "commit" : "rollback"));
      const std::lock_guard lock(mutex_);
      (commits ? told_.committed : told_.rolled_back).insert(id);
    }
  } catch (const rig::SqlError&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }

  std::atomic<int64_t> last_id_ = 0;
  mutable std::mutex mutex_;
  Told told_;
  std::vector<std::jthread> threads_;
};

class Patroni : public InstalledFixture {
 protected:
  Words Packages() const override { return {"etcd-server", "patroni", "python3-etcd"}; }

  rig::Launch Etcd() const {
    return {{"etcd", "--enable-v2", "--data-dir", scratch_ / "etcd",
             "--listen-client-urls=http://127.0.0.1:2379",
             "--advertise-client-urls=http://127.0.0.1:2379",
             "--listen-peer-urls=http://127.0.0.1:2380"}};
  }

  static testing::AssertionResult Follows(const Node& standby, const Node& primary) {
    const auto follows = [&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(500));
      return Ask(primary.server(),
                 "select application_name from pg_stat_replication where sync_state = 'sync'") ==
                 standby.name() &&
             Mentions(rig::Run(primary.Patronictl({"list"})).out, "Sync Standby");
    };
    return testing::AssertionResult(Eventually(follows, kPatience))
           << ReadFile(primary.server().LogFile()) << "\n\n"
           << ReadFile(standby.server().LogFile());
  }

  // Lets the clients work, and then holds both nodes to all that they were ever told.
  static void ExpectNothingLost(const Clients& clients, const Node& primary, const Node& standby) {
    ASSERT_TRUE(Follows(standby, primary));
    const size_t goal = clients.SoFar().committed.size() + 3000;
    ASSERT_TRUE(Eventually([&] { return clients.SoFar().committed.size() > goal; }, kPatience));
    const Clients::Told told = clients.SoFar();
    primary.server().Connect().Query(
        "set synchronous_commit = remote_apply; insert into entries values (0)");
    for (const Node* node : {&primary, &standby}) {
      std::set<int64_t> rows;
      for (const rig::Row& row : node->server().Connect().Query("select id from entries")) {
        rows.insert(std::stoll(row[0]));
      }
      const auto present = [&](int64_t id) { return rows.contains(id); };
      EXPECT_EQ(std::ranges::count_if(told.committed, present), told.committed.size())
          << node->name();
      EXPECT_EQ(std::ranges::count_if(told.rolled_back, present), 0) << node->name();
      EXPECT_GE(*rows.begin(), 0) << "a row from the abandoned timeline on " << node->name();
      EXPECT_TRUE(ServedByClogfs(node->data()));
    }
    fmt::print("looked for {} acknowledged commits on both nodes\n", told.committed.size());
  }

  // Commits rows that the standby will never get, so that only a rewind can bring this node back.
  static void Diverge(const Node& primary) {
    rig::Connection session = primary.server().Connect();
    kill(session.Number("select pid from pg_stat_replication"), SIGSTOP);
    session.Query("set synchronous_commit = local");
    for (int id = -1; id > -500; --id)
      session.Query(fmt::format("insert into entries values ({})", id));
  }
};

TEST_F(Patroni, EnableAndDisableLeaveARunningPatroniAbleToStartItsServer) {
  create_directory_symlink(cluster().postgres().bindir, scratch_ / "bin");
  const rig::Process etcd(Etcd(), scratch_ / "etcd.log");
  Node a("a", "127.0.0.1", cluster().postgres(), scratch_.path());
  served_ = {a.data()};
  const auto restart_server = [&] {
    const pid_t old = PostmasterOf(a.data());
    EXPECT_TRUE(Eventually([&] {
      return rig::Run(a.Patronictl({"restart", "test", "--force"})).exit_code == 0 &&
             PostmasterOf(a.data()) != old && Ask(a.server(), "select 1") == "1";
    })) << a.server().LogTail();
  };
  a.Start();
  ASSERT_TRUE(Eventually([&] { return Ask(a.server(), "select 1") == "1"; }, kPatience));

  EXPECT_TRUE(Mentions(rig::RunOrThrow({{"clogfs", "enable", "-D", a.data()}}), "Patroni starts"));
  EXPECT_EQ(StatusOf(a.data()).at("mounted"), true);
  restart_server();
  EXPECT_TRUE(ServedByClogfs(a.data()));

  ASSERT_TRUE(Succeeds({{"clogfs", "disable", "-D", a.data()}}));
  std::filesystem::remove_all("/usr/share/clogfs");
  restart_server();
  EXPECT_EQ(StatusOf(a.data()).at("mounted"), false);
}

// With the wrappers, which start servers under `clogfs run`, or after `clogfs enable`.
class TwoPatronis : public Patroni, public testing::WithParamInterface<Way> {};
INSTANTIATE_TEST_SUITE_P(, TwoPatronis, testing::Values(Way::kRun, Way::kEnable), NameOfWay);

TEST_P(TwoPatronis, NoAcknowledgedCommitIsLostInASwitchoverAFailoverARewindOrAReinit) {
  const bool is_wrapped = GetParam() == Way::kRun;
  if (is_wrapped) {
    MakePatroniBinDir(cluster().postgres().bindir, scratch_ / "bin");
  } else {
    create_directory_symlink(cluster().postgres().bindir, scratch_ / "bin");
  }
  const rig::Process etcd(Etcd(), scratch_ / "etcd.log");
  Node a("a", "127.0.0.1", cluster().postgres(), scratch_.path());
  Node b("b", "127.0.0.2", cluster().postgres(), scratch_.path());
  served_ = {a.data(), b.data()};
  const auto leads = [](const Node& node) {
    return Eventually([&] { return Ask(node.server(), "select pg_is_in_recovery()") == "f"; },
                      kPatience);
  };
  a.Start();
  ASSERT_TRUE(leads(a)) << a.server().LogTail();
  b.Start({kVisible, PathWithSlowMounting(scratch_ / "slow")});
  ASSERT_TRUE(Follows(b, a));
  for (const Path& data : served_) {
    if (is_wrapped) break;
    ASSERT_TRUE(Succeeds({{"clogfs", "enable", "-D", data}}));
    ASSERT_TRUE(Eventually([&] {
      Ask(a.server(), "select txid_current(); checkpoint");
      Ask(b.server(), "checkpoint");
      return StatusOf(data).at("protected") == true;
    }));
  }
  a.server().Connect().Query("create table entries (id bigint)");
  const Clients clients({&a, &b});
  ASSERT_NO_FATAL_FAILURE(ExpectNothingLost(clients, a, b));

  ASSERT_TRUE(Succeeds(a.Patronictl({"switchover", "--candidate", "b", "--force"})));
  ASSERT_NO_FATAL_FAILURE(ExpectNothingLost(clients, b, a));

  // A new Patroni must recognise the server of its predecessor, whose mounting was slow.
  const pid_t postmaster = PostmasterOf(b.data());
  const size_t log_start = file_size(b.server().LogFile());
  b.Start();
  ASSERT_TRUE(Eventually([&] {
    return Mentions(ReadFile(b.server().LogFile()).substr(log_start),
                    "establishing a new patroni connection");
  })) << b.server().LogTail();
  ASSERT_FALSE(Mentions(ReadFile(b.server().LogFile()), "is not postmaster"));
  ASSERT_NO_FATAL_FAILURE(ExpectNothingLost(clients, b, a));
  EXPECT_EQ(PostmasterOf(b.data()), postmaster);

  Diverge(b);
  b.Kill();
  ASSERT_TRUE(leads(a)) << a.server().LogTail();
  EXPECT_EQ(StatusOf(b.data()).at("dead_mounts"), is_wrapped);
  b.Start();
  ASSERT_NO_FATAL_FAILURE(ExpectNothingLost(clients, a, b));
  EXPECT_TRUE(Mentions(ReadFile(b.server().LogFile()), "rewinding from last common checkpoint"));
  EXPECT_TRUE(Mentions(ReadFile(b.server().LogFile()), "pg_rewind exit code=0"));

  // Patroni deletes the data directory the moment that the server has stopped. The second time, the
  // daemon has certainly not ended by then.
  const size_t mounts = is_wrapped ? 10 : MountPoints().size();
  for (const bool daemon_lingers : {false, true}) {
    WriteFile(b.data() / "old", "");
    const pid_t keeper = StatusOf(b.data()).at("keeper_pid");
    const ProcessWatch old_daemon(keeper);
    if (daemon_lingers) kill(keeper, SIGSTOP);
    ASSERT_TRUE(Succeeds(a.Patronictl({"reinit", "test", "b", "--force"})));
    if (daemon_lingers && is_wrapped) {
      EXPECT_TRUE(Eventually([&] { return exists(b.data().parent_path() / "data.failed"); }));
      kill(keeper, SIGCONT);
    }
    EXPECT_TRUE(old_daemon.WaitForExit(kPatience));
    ASSERT_NO_FATAL_FAILURE(ExpectNothingLost(clients, a, b));
    EXPECT_FALSE(exists(b.data() / "old"));
    EXPECT_EQ(MountPoints().size(), mounts);
    remove_all(b.data().parent_path() / "data.failed");
  }

  ASSERT_TRUE(Succeeds(a.Patronictl({"switchover", "--candidate", "b", "--force"})));
  ExpectNothingLost(clients, b, a);
}

}  // namespace
}  // namespace clogfs::test
