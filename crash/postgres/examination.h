// What must be true of any cluster after recovery, whatever ran on it.

#pragma once

#include "crash/postgres/ledger.h"
#include "crash/postgres/server.h"
#include "crash/states/history.h"

namespace clogfs::crash {

// The OIDs and file numbers in the paths that changed after the setup. The rest of the cluster is
// as the setup left it, in every state.
std::set<uint32_t> NumbersTouched(const History& history);

// Each of these returns what is wrong, if anything is.
class Examination {
 public:
  Examination(const Server& server, const std::set<uint32_t>& touched)
      : server_(server), touched_(touched) {}

  // The cluster holds what the ledger allows. This changes nothing.
  std::optional<Failure> CompareWith(const Ledger& ledger, Position point);
  // Each database can be entered, and each table read, added to and vacuumed. Each index agrees
  // with its table. Nothing is committed, but no later check should rely on that.
  std::optional<Failure> TryEverything();
  // Sessions would keep a check from dropping or copying a database.
  void Disconnect() { sessions_.clear(); }

 private:
  std::optional<Failure> InEachDatabase(
      const std::function<void(rig::Connection&, const Database&)>& work);

  const Server& server_;
  const std::set<uint32_t>& touched_;
  std::map<std::string, rig::Connection> sessions_;  // By the database's name.
  bool has_read_tables_ = false;
};

}  // namespace clogfs::crash
