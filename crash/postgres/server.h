// The server on $CRASH_DIR/data.

#pragma once

#include "crash/stage/experiment.h"
#include "rig/cluster.h"

namespace clogfs::crash {

class Server {
 public:
  Server(const ServerChoice& choice, std::chrono::seconds timeout);

  void Create(const rig::Settings& settings);
  // These two throw a Problem that quotes its log.
  void Start(bool may_use_clogfs);
  // It may have been restarted or stopped by a command.
  void Stop();
  // Each state then has less WAL to copy. Does nothing if it has been stopped.
  void BeginNewSegment() const;

  // Starts it on a crash state. Empty once it takes connections, and its archiver has caught up.
  std::optional<Failure> Recover();

  // A session whose answers depend on none of the cluster's settings, and that waits for no lock.
  rig::Connection Connect(const std::string& database) const;
  // In whichever database there still is.
  rig::Connection ConnectAnywhere() const;
  PostgresVersion version() const { return cluster_.postgres().version; }

  // The errors in its log since it was started.
  std::string Complaints() const;

 private:
  bool Launch(bool under_clogfs, const rig::Settings& overrides);
  void AwaitArchiver() const;

  const bool with_clogfs_;
  const std::chrono::seconds timeout_;
  rig::Cluster cluster_;
};

}  // namespace clogfs::crash
