// The same statements for both twins, and the truth that follows from them. Only reading and
// freezing look at a row that was written, so no hint bit covers for a wrong status.

#pragma once

#include <list>
#include <map>
#include <optional>

#include "lab/mishaps/origins.h"
#include "lab/rig.h"

namespace clogfs::lab::mishaps {

// The native twin has failed a statement, so the two are no longer in step.
class NativeFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A server that has lost a multixact's offset never answers. To give up on the native twin too
// soon costs a comparison, and raises no alarm.
inline constexpr std::chrono::seconds kNativePatience(5);

Rows LedgerOf(Connection& connection);

// Each call throws NativeFailure, or a Problem if clogfs's twin alone fails.
class Load {
 public:
  Load(const Origins& origins, const Cluster& native, const Cluster& subject, Truth& truth)
      : origins_(origins), native_(&native), subject_(&subject), truth_(truth) {}

  // Ends some of the open and prepared transactions, and begins others. Leaves all WAL flushed.
  void Work(Dice& dice);
  // Moves on to the next page of pg_xact, if that is near or `far` is set. Then has the server
  // write out and forget all others. Returns whether it moved on.
  bool Evict(bool far);
  void Checkpoint();
  // Freezes every table, which lets the server truncate its SLRUs.
  void Freeze();
  // Waits until a forced autovacuum has done the same.
  void AwaitAutovacuum();
  // The native twin's rows, and then the other's.
  std::pair<Rows, Rows> ReadRows();
  // Call it once the servers have stopped.
  void ForgetSessions();
  // Later statements go to these servers. Open transactions are rolled back.
  void MoveTo(const Cluster& native, const Cluster& subject);

 private:
  struct Session {
    Connection native;
    Connection subject;
    Change change;  // Of its open transaction.
  };

  Session Connect() const;
  Session& Main();
  // Returns the native twin's answer. `commits` is what the statement makes true.
  std::vector<Row> Execute(Session& session, const std::string& sql, const Change& commits = {});
  void Write(Session& session, Dice& dice);
  void End(Session& session, Dice& dice, bool may_prepare);
  // Returns how many are left.
  size_t EndSomePrepared(Dice& dice);
  void CommitOneRow();

  const Origins& origins_;
  const Cluster* native_;
  const Cluster* subject_;
  Truth& truth_;
  std::optional<Session> main_;
  std::list<Session> open_;
  std::list<Session> idle_;
  std::map<std::string, Change> prepared_;  // All there ever were: a restore brings them back.
  int next_row_ = kFirstNewRow;
  int next_seat_ = 1;
  int evictions_ = 0;
};

}  // namespace clogfs::lab::mishaps
