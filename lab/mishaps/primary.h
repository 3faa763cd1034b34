// A native primary for one twin to follow until it is promoted.

#pragma once

#include "lab/mishaps/files.h"

namespace clogfs::lab::mishaps {

class Primary {
 public:
  // It begins as a copy of the stopped twin, whose next start is that of its standby.
  explicit Primary(const Cluster& twin) : twin_(twin), server_(twin.postgres(), Home()) {
    twin_.Configure({{"max_wal_senders", "2"}, {"wal_retrieve_retry_interval", "50ms"}});
    // The gate may be dead.
    std::vector<std::string> copy = BeneathTheMounts();
    copy.insert(copy.end(), {"cp", "-a", twin_.data(), server_.data()});
    RunOrThrow({copy});
    remove(server_.data() / "postmaster.pid");
    server_.KeepWal();
    twin_.Follow(server_);
    server_.Launch();
  }

  // A twin that was not promoted must not wait for it.
  ~Primary() {
    server_.Kill();
    std::error_code ignored;
    for (const Path& path :
         {Home(), twin_.data() / "standby.signal", twin_.data() / "recovery.conf"})
      remove_all(path, ignored);
  }

  Cluster& server() { return server_; }

 private:
  Path Home() const { return twin_.data().parent_path() / "primary"; }

  const Cluster& twin_;
  Cluster server_;
};

}  // namespace clogfs::lab::mishaps
