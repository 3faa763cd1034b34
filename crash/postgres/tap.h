// Stands between psql and the server, and so knows each statement without reading the script:
// whatever \i, \gexec, \if or a variable makes of it. psql waits while the listener is at work.

#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "rig/process.h"
#include "rig/wire.h"

namespace clogfs::crash {

// It is told one thing at a time.
class StatementListener {
 public:
  virtual ~StatementListener() = default;
  virtual void BeforeStatement(const std::string& database, const std::string& text) = 0;
  // `ended_a_block` if it was one command, which ended a transaction that BEGIN had begun.
  virtual void AfterStatement(const std::string& database, bool ended_a_block) = 0;
  // A session has begun or ended. `database` is empty for an end.
  virtual void BetweenStatements(const std::string& database) = 0;
};

// Its threads may be waiting for a server that hangs, so it lasts until its process exits.
class Tap {
 public:
  // Listens in the folder `entrance`.
  Tap(const rig::Path& entrance, rig::Path server, StatementListener& listener);
  ~Tap() = delete;

  struct Tally {
    uint64_t statements = 0;
    uint64_t failures = 0;
    std::string first_error;
  };

  // For when psql has exited. Throws what the listener has thrown.
  Tally Finish();

 private:
  struct Session {
    rig::Wire client;
    rig::Wire server;
    std::string database;
    bool is_in_a_statement = false;
    bool has_ended = false;
  };

  void Accept();
  void RelayRequests(Session& session);
  void RelayAnswers(Session& session);
  void Tell(const std::function<void()>& news);

  const Descriptor entrance_;
  const rig::Path server_;
  StatementListener& listener_;

  std::mutex mutex_;
  std::condition_variable session_ended_;
  std::list<Session> sessions_;
  Tally tally_;
  std::exception_ptr failure_;
};

}  // namespace clogfs::crash
