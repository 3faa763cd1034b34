#include "rig/cluster.h"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "clogengine/base/problem.h"
#include "clogengine/pg/postmaster_file.h"

namespace clogfs::rig {
namespace {

constexpr size_t kLogTailBytes = 1200;

// The way of both postgresql.conf and connection strings.
std::string Quoted(const std::string& text) {
  std::string quoted = "'";
  for (const char letter : text) {
    if (letter == '\'' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + "'";
}

void AppendSettings(const Path& file, const Settings& settings) {
  std::string lines;
  for (const auto& [name, value] : settings) lines += name + " = " + Quoted(value) + "\n";
  AppendToFile(file, lines);
  GiveToClusterUser(file);
}

}  // namespace

void GiveToClusterUser(const Path& path) {
  Checked(lchown(path.c_str(), ClusterUser().uid, ClusterUser().gid), "chown", path.native());
}

void MakeClusterFolder(const Path& path) {
  create_directories(path);
  permissions(path, std::filesystem::perms::owner_all);
  GiveToClusterUser(path);
}

Cluster::Cluster(Installation postgres, const Path& home, const Path& data)
    : postgres_(std::move(postgres)), home_(home), data_(data.empty() ? home / "data" : data) {
  MakeClusterFolder(home_);
}

Cluster::~Cluster() {
  if (Running()) Kill();
}

Launch Cluster::Tool(const std::string& name, const std::vector<std::string>& arguments) const {
  const bool old_name = name == "pg_resetwal" && postgres_.version < kPostgres10;
  rig::Launch launch{{postgres_.Tool(old_name ? "pg_resetxlog" : name)},
                     ClusterUser(),
                     {"PGHOST=" + home_.native(), std::string("PGPORT=") + kPort,
                      std::string("PGUSER=") + kSuperuser, "PGDATABASE=postgres"}};
  launch.command.insert(launch.command.end(), arguments.begin(), arguments.end());
  return launch;
}

void Cluster::Create(const std::vector<std::string>& initdb_options) {
  MakeClusterFolder(data_);
  std::vector<std::string> options = {"-D", data_, "-U", kSuperuser, "-A", "trust", "-N"};
  options.insert(options.end(), initdb_options.begin(), initdb_options.end());
  RunOrThrow(Tool("initdb", options));
  Configure({{"listen_addresses", ""}, {"port", kPort}});
}

void Cluster::Initialize(const std::vector<std::string>& initdb_options) {
  Create(initdb_options);
  AppendToFile(data_ / "pg_hba.conf", "local replication all trust\n");
  Configure({{"dynamic_shared_memory_type", "sysv"},  // It ends with the sandbox.
             {"log_line_prefix", "%m [%p] "},
             {"wal_level", "hot_standby"},
             {"hot_standby", "on"},
             {"max_wal_senders", "4"},
             {"max_replication_slots", "4"}});
}

void Cluster::InitializeAsStandbyOf(const Cluster& primary) {
  MakeClusterFolder(data_);
  RunOrThrow(primary.Tool("pg_basebackup", {"-D", data_, "-X", "stream", "-c", "fast"}));
  Follow(primary);
}

void Cluster::InitializeAsCopyOf(const Cluster& other) const {
  RunOrThrow({{"cp", "-a", "--", other.data(), data_}});
}

void Cluster::MoveWal(const Path& folder) const {
  RunOrThrow({{"mv", "--", WalFolder(), folder}});
  create_symlink(folder, WalFolder());
}

void Cluster::Configure(Settings settings) const {
  if (postgres_.version < kPostgres95) {
    // 9.4 would refuse to start with these.
    for (const char* name :
         {"track_commit_timestamp", "wal_retrieve_retry_interval", "max_wal_size"}) {
      std::erase_if(settings, [&](const auto& setting) { return setting.first == name; });
    }
  }
  AppendSettings(data_ / "postgresql.conf", settings);
}

void Cluster::ConfigureRecovery(const Settings& settings) const {
  if (postgres_.version < kPostgres12) return AppendSettings(data_ / "recovery.conf", settings);
  Configure(settings);
  AppendSettings(data_ / "recovery.signal", {});
}

void Cluster::Follow(const Cluster& primary) const {
  const Settings source = {
      {"primary_conninfo",
       fmt::format("host={} port={} user={}", Quoted(primary.home_), kPort, kSuperuser)},
      {"recovery_target_timeline", "latest"}};
  Configure({{"wal_retrieve_retry_interval", "50ms"}});
  if (postgres_.version < kPostgres12) {
    ConfigureRecovery(source);
    ConfigureRecovery({{"standby_mode", "on"}});
  } else {
    Configure(source);
    AppendSettings(data_ / "standby.signal", {});
  }
}

void Cluster::KeepWal() const {
  Configure({postgres_.version < kPostgres13 ? Settings::value_type("wal_keep_segments", "1000")
                                             : Settings::value_type("wal_keep_size", "16GB")});
}

void Cluster::Launch(const std::vector<std::string>& wrapper, const Settings& overrides) {
  log_start_ = exists(LogFile()) ? file_size(LogFile()) : 0;
  // After a quick restart, 9.5's collector takes its old figures for new ones, and writes none. The
  // first VACUUM would wait ten seconds for them.
  std::error_code absent;
  if (postgres_.version < kPostgres96) remove(data_ / "pg_stat/global.stat", absent);
  rig::Launch launch = Tool("postgres", {"-D", data_, "-k", home_});
  for (const auto& [name, value] : overrides)
    launch.command.insert(launch.command.end(), {"-c", name + "=" + value});
  launch.command.insert(launch.command.begin(), wrapper.begin(), wrapper.end());
  if (!wrapper.empty()) launch.user.reset();
  launch.has_own_session = true;
  postmaster_ = std::make_unique<Process>(launch, LogFile());
}

// Each connection costs the server a process, so from 10 on its lock file is asked first.
bool Cluster::AwaitConnections(std::chrono::milliseconds timeout) {
  const auto is_starting = [this] {
    std::ifstream lock(data_ / kPostmasterFile);
    for (std::string line; std::getline(lock, line);) {
      if (line == "starting") return true;
    }
    return false;
  };
  const std::chrono::milliseconds pause(postgres_.version < kPostgres10 ? 5 : 1);
  return Eventually([&] { return !Running() || (!is_starting() && TakesConnections(home_)); },
                    timeout, pause) &&
         Running();
}

void Cluster::Start() {
  Launch();
  if (!AwaitConnections()) throw Problem("PostgreSQL did not start", LogTail());
}

void Cluster::CatchUpWith(const Cluster& primary) const {
  const bool old_names = postgres_.version < kPostgres10;
  Connection session = primary.Connect();
  const std::string end = session.Value(old_names ? "select pg_current_xlog_location()"
                                                  : "select pg_current_wal_lsn()");
  // It tells the primary only now and then.
  const auto has_caught_up = [&] {
    if (TakesConnections(home_)) {
      return Connect().Value(fmt::format(
                 "select {} >= '{}'",
                 old_names ? "pg_last_xlog_replay_location()" : "pg_last_wal_replay_lsn()", end)) ==
             "t";
    }
    return session.Number(fmt::format("select count(*) from pg_stat_replication where {} >= '{}'",
                                      old_names ? "replay_location" : "replay_lsn", end)) > 0;
  };
  if (!Eventually([&] { return !Running() || has_caught_up(); }) || !Running())
    throw Problem("the standby does not catch up", LogTail());
}

void Cluster::Promote() {
  // As pg_ctl does, but that would read a pg_control that may be mounted over for it alone.
  AppendToFile(data_ / "promote", "");  // The server may delete it at once.
  postmaster_->Signal(SIGUSR1);
  if (!AwaitConnections() ||
      !Eventually([&] { return Connect().Value("select pg_is_in_recovery()") == "f"; }))
    throw Problem("the standby is not promoted", LogTail());
}

void Cluster::Stop() {
  postmaster_->Signal(SIGINT);
  if (postmaster_->Wait() != 0) throw Problem("PostgreSQL did not stop cleanly", LogTail());
}

void Cluster::StopImmediately() {
  postmaster_->Signal(SIGQUIT);
  postmaster_->Wait();
}

void Cluster::Kill() {
  if (!Running()) return;
  postmaster_->Signal(SIGSTOP);  // So that it starts no more children.
  std::vector<pid_t> processes = ChildrenOf(Pid());
  processes.push_back(Pid());
  KillAndAwait(processes);
  postmaster_->Wait();
}

Connection Cluster::Connect(const std::string& database, const Settings& settings) const {
  return {home_, database, settings};
}

std::string Cluster::LogTail() const {
  const std::string log = LogSinceLaunch();
  return "Its log ends:\n" + log.substr(log.size() - std::min(log.size(), kLogTailBytes));
}

}  // namespace clogfs::rig
