#include "lab/cluster.h"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

#include "clogengine/problem.h"

namespace clogfs::lab {
namespace {

constexpr size_t kLogTailBytes = 1200;
constexpr std::chrono::seconds kStartTimeout(120);

// The way of both postgresql.conf and connection strings.
std::string Quoted(const std::string& text) {
  std::string quoted = "'";
  for (const char letter : text) {
    if (letter == '\'' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + "'";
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
  lab::Launch launch{{postgres_.Tool(name)},
                     ClusterUser(),
                     {"PGHOST=" + home_.native(), std::string("PGPORT=") + kPort,
                      std::string("PGUSER=") + kSuperuser, "PGDATABASE=postgres"}};
  launch.command.insert(launch.command.end(), arguments.begin(), arguments.end());
  return launch;
}

void Cluster::Initialize(const std::vector<std::string>& initdb_options) {
  MakeClusterFolder(data_);
  std::vector<std::string> options = {"-D", data_, "-U", kSuperuser, "-A", "trust", "-N"};
  options.insert(options.end(), initdb_options.begin(), initdb_options.end());
  RunOrThrow(Tool("initdb", options));
  AppendToFile(data_ / "pg_hba.conf", "local replication all trust\n");
  Configure({{"listen_addresses", ""},
             {"port", kPort},
             {"dynamic_shared_memory_type", "sysv"},  // It ends with the sandbox.
             {"log_line_prefix", "%m [%p] "},
             {"wal_level", "hot_standby"},
             {"hot_standby", "on"},
             {"max_wal_senders", "4"},
             {"max_replication_slots", "4"}});
}

void Cluster::InitializeAsStandbyOf(const Cluster& primary) {
  MakeClusterFolder(data_);
  RunOrThrow(primary.Tool("pg_basebackup", {"-D", data_, "-X", "stream", "-c", "fast", "-R"}));
  if (postgres_.version >= kPostgres10) return;
  // These leave a socket's folder out of the connection string that they write.
  const std::string source =
      fmt::format("host={} port={} user={}", Quoted(primary.home_), kPort, kSuperuser);
  AppendToFile(data_ / "recovery.conf", "primary_conninfo = " + Quoted(source) + "\n");
}

void Cluster::InitializeAsCopyOf(const Cluster& other) const {
  RunOrThrow({{"cp", "-a", "--", other.data(), data_}});
}

void Cluster::MoveWal(const Path& folder) const {
  const Path wal = data_ / (postgres_.version < kPostgres10 ? "pg_xlog" : "pg_wal");
  RunOrThrow({{"mv", "--", wal, folder}});
  create_symlink(folder, wal);
}

void Cluster::Configure(const Settings& settings) const {
  for (const auto& [name, value] : settings) {
    AppendToFile(data_ / "postgresql.conf", name + " = " + Quoted(value) + "\n");
  }
}

void Cluster::Launch() {
  log_start_ = exists(LogFile()) ? file_size(LogFile()) : 0;
  postmaster_ = std::make_unique<Process>(Tool("postgres", {"-D", data_, "-k", home_}), LogFile());
}

bool Cluster::AwaitConnections() {
  const std::string target =
      fmt::format("host={} port={} user={} dbname=postgres connect_timeout=2", Quoted(home_), kPort,
                  kSuperuser);
  return Eventually([&] { return !Running() || PQping(target.c_str()) == PQPING_OK; },
                    kStartTimeout) &&
         Running();
}

void Cluster::Start() {
  Launch();
  if (!AwaitConnections()) throw Problem("PostgreSQL did not start", LogTail());
}

void Cluster::Stop() {
  postmaster_->Signal(SIGINT);
  if (postmaster_->Wait() != 0) throw Problem("PostgreSQL did not stop cleanly", LogTail());
}

void Cluster::Kill() {
  if (!Running()) return;
  postmaster_->Signal(SIGSTOP);  // So that it starts no more children.
  std::vector<pid_t> processes = ChildrenOf(Pid());
  processes.push_back(Pid());
  KillAndAwait(processes);
  postmaster_->Wait();
}

Connection Cluster::Connect(const std::string& database) const { return {home_, database}; }

std::string Cluster::LogTail() const {
  const std::string log = LogSinceLaunch();
  return "Its log ends:\n" + log.substr(log.size() - std::min(log.size(), kLogTailBytes));
}

}  // namespace clogfs::lab
