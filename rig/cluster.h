// A scratch PostgreSQL cluster. It listens only on a socket in its own folder.

#pragma once

#include <memory>
#include <string>

#include "rig/connection.h"
#include "rig/installation.h"

namespace clogfs::rig {

class Cluster {
 public:
  // `home` gets the socket and the server's log, and the data too unless `data` is given.
  Cluster(Installation postgres, const Path& home, const Path& data = {});
  ~Cluster();

  // With PostgreSQL's default settings, but for where it listens.
  void Create(const std::vector<std::string>& initdb_options = {});
  // The same, and ready for standbys.
  void Initialize(const std::vector<std::string>& initdb_options = {});
  // Takes a base backup of a running primary, and sets it up to follow that.
  void InitializeAsStandbyOf(const Cluster& primary);
  // `other` must be stopped.
  void InitializeAsCopyOf(const Cluster& other) const;
  // Leaves a symlink behind. `folder` must not exist yet.
  void MoveWal(const Path& folder) const;
  // Appends to postgresql.conf. The values are quoted.
  void Configure(Settings settings) const;
  // Makes the next start an archive recovery with these settings, as each version wants them.
  void ConfigureRecovery(const Settings& settings) const;
  // Makes it a standby from its next start.
  void Follow(const Cluster& primary) const;
  // Keeps checkpoints from removing old WAL.
  void KeepWal() const;

  // Returns once it accepts connections. Throws a Problem that quotes its log if it does not.
  void Start();
  // Start in two steps. The second returns false if the server exits first.
  // A `wrapper` is started as ourselves, and must become the owner and execute the server.
  void Launch(const std::vector<std::string>& wrapper = {}, const Settings& overrides = {});
  bool AwaitConnections(std::chrono::milliseconds timeout = std::chrono::seconds(120));
  // Returns once this standby has replayed all that `primary` has written.
  void CatchUpWith(const Cluster& primary) const;
  // Returns once this standby takes writes.
  void Promote();
  // A fast shutdown.
  void Stop();
  // An immediate shutdown, which writes nothing more. The next start replays the WAL.
  void StopImmediately();
  // SIGKILL for the postmaster and all its children.
  void Kill();

  bool Running() const { return postmaster_ && postmaster_->Running(); }
  pid_t Pid() const { return postmaster_->pid(); }

  Connection Connect(const std::string& database = "postgres", const Settings& settings = {}) const;
  // One of the installation's programs, as the owner, and set up to connect to this cluster. Those
  // that have been renamed go by their present names.
  rig::Launch Tool(const std::string& name, const std::vector<std::string>& arguments) const;

  const Installation& postgres() const { return postgres_; }
  const Path& data() const { return data_; }
  Path WalFolder() const {
    return data_ / (postgres_.version < kPostgres10 ? "pg_xlog" : "pg_wal");
  }
  Path LogFile() const { return home_ / "server.log"; }
  std::string LogSinceLaunch() const { return ReadFile(LogFile()).substr(log_start_); }
  std::string LogTail() const;

 private:
  const Installation postgres_;
  const Path home_;
  const Path data_;
  std::unique_ptr<Process> postmaster_;
  size_t log_start_ = 0;
};

void GiveToClusterUser(const Path& path);
// Makes a folder that only the clusters' user may enter.
void MakeClusterFolder(const Path& path);

}  // namespace clogfs::rig
