// Keeps the ledger while a script runs, and names its statements in the trace.
//
// Looking changes what is looked at. So it takes a digest only after a commit, only by scans of
// tables, and only in databases where the script has been. The first is taken before a restart.

#pragma once

#include "crash/postgres/ledger.h"
#include "crash/postgres/server.h"
#include "crash/postgres/tap.h"
#include "crash/trace/trace_writer.h"

namespace clogfs::crash {

class Bookkeeper final : public StatementListener {
 public:
  // The server must be running, with the setup done.
  Bookkeeper(const Server& server, std::string script, TraceWriter& trace);

  void BeforeStatement(const std::string& database, const std::string& text) override;
  void AfterStatement(const std::string& database, bool ended_a_block) override;
  void BetweenStatements(const std::string& database) override;

  const Ledger& ledger() const { return ledger_; }
  // Where the last look was taken. The ledger says nothing of what came later.
  Position last_look() const { return last_look_; }

 private:
  struct Probe {
    uint64_t transactions_ended = 0;
    std::string prepared;
    uint64_t wal_inserted = 0;
    uint64_t wal_flushed = 0;
    std::string database_oid;
  };

  void Look(const std::string& database, const std::string& label, bool is_one_commit);
  Probe Begin(const std::string& database);
  void DigestAfresh(const Probe& probe, bool may_be_elsewhere);
  std::optional<size_t> LineOf(const std::string& text);

  const Server& server_;
  const std::string script_;
  TraceWriter& trace_;

  // One at most, since a session keeps a database from being dropped or copied.
  std::optional<rig::Connection> session_;
  std::string sessions_database_;

  size_t read_to_ = 0;  // In the script.
  std::string statement_;
  Probe last_probe_;
  Position last_look_ = 0;
  std::set<std::string> visited_;  // The OIDs of databases.
  Digest digest_;
  Ledger ledger_;
  std::vector<uint64_t> wal_of_steps_;
  size_t promised_ = 0;
};

}  // namespace clogfs::crash
