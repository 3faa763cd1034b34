#include "lab/mishaps/load.h"

#include <fmt/core.h>

#include <utility>

#include "clogengine/base/problem.h"

namespace clogfs::lab::mishaps {
namespace {

constexpr size_t kMostOpen = 2;
constexpr size_t kMostPrepared = 3;

template <typename Call>
auto OnNative(const Call& call) {
  try {
    return call();
  } catch (const SqlError& error) {
    throw NativeFailure(error.what());
  }
}

template <typename Call>
auto OnSubject(const Call& call) {
  try {
    return call();
  } catch (const SqlError& error) {
    throw Problem("a statement failed on clogfs's twin alone", error.what());
  }
}

bool Succeeds(Connection& connection, const std::string& sql) {
  try {
    connection.Query(sql);
    return true;
  } catch (const SqlError&) {
    return false;
  }
}

}  // namespace

Rows LedgerOf(Connection& connection) {
  Rows rows;
  for (const Row& row : connection.Query("select id from ledger")) rows.insert(std::stoi(row[0]));
  return rows;
}

Load::Session Load::Connect() const {
  Session session{OnNative([&] { return native_->Connect(); }),
                  OnSubject([&] { return subject_->Connect(); })};
  session.native.set_patience(kNativePatience);
  return session;
}

Load::Session& Load::Main() {
  if (!main_) main_ = Connect();
  return *main_;
}

void Load::ForgetSessions() {
  main_.reset();
  open_.clear();
  idle_.clear();
}

void Load::MoveTo(const Cluster& native, const Cluster& subject) {
  ForgetSessions();
  native_ = &native;
  subject_ = &subject;
}

std::vector<Row> Load::Execute(Session& session, const std::string& sql, const Change& commits) {
  std::vector<Row> answer;
  try {
    answer = session.native.Query(sql);
  } catch (const SqlError& error) {
    Succeeds(session.subject, sql);
    truth_.CommitPerhaps(commits);
    throw NativeFailure(error.what());
  }
  OnSubject([&] { return session.subject.Query(sql); });
  truth_.Commit(commits);
  return answer;
}

void Load::Write(Session& session, Dice& dice) {
  const int row = next_row_++;
  session.change.added.insert(row);
  if (next_seat_ > kSeats || dice.Percent(50)) {
    Execute(session, fmt::format("{}insert into ledger values ({})",
                                 dice.Percent(20) ? "savepoint s; " : "", row));
    return;
  }
  const std::string seat = fmt::format("where ctid = '(0,{})'", next_seat_);
  session.change.removed.insert(next_seat_++);
  // A lock and an update under different XIDs make a multixact.
  if (dice.Percent(35)) Execute(session, "select from ledger " + seat + " for share; savepoint s");
  Execute(session, fmt::format("update ledger set id = {} {}", row, seat));
}

void Load::End(Session& session, Dice& dice, bool may_prepare) {
  Write(session, dice);
  const Change change = std::exchange(session.change, {});
  if (may_prepare && dice.Percent(25)) {
    const std::string name = std::to_string(next_row_);
    prepared_[name] = change;
    Execute(session, "prepare transaction '" + name + "'");
  } else if (dice.Percent(25)) {
    Execute(session, "rollback");
  } else {
    Execute(session, "commit", change);
  }
}

size_t Load::EndSomePrepared(Dice& dice) {
  const std::string list = "select gid from pg_prepared_xact() order by gid";
  size_t left = 0;
  for (const Row& row : Execute(Main(), list)) {
    if (dice.Percent(55)) {
      ++left;
      continue;
    }
    const bool commit = dice.Percent(65);
    const std::string sql = fmt::format("{} prepared '{}'", commit ? "commit" : "rollback", row[0]);
    try {
      Execute(Main(), sql, commit ? prepared_.at(row[0]) : Change());
    } catch (const Problem&) {
      // Damage can bring an ended transaction back to the native twin alone. The rows will tell.
      if (commit) truth_.Commit(prepared_.at(row[0]));
    }
  }
  return left;
}

// Otherwise it would be up to the WAL writer's timing which records a crash or a snapshot keeps.
void Load::CommitOneRow() {
  const int row = next_row_++;
  Execute(Main(), fmt::format("insert into ledger values ({})", row), {.added = {row}});
}

void Load::Work(Dice& dice) {
  const bool may_prepare = EndSomePrepared(dice) < kMostPrepared;
  for (auto session = open_.begin(); session != open_.end();) {
    const auto current = session++;
    if (dice.Percent(25)) continue;
    End(*current, dice, may_prepare);
    idle_.splice(idle_.end(), open_, current);
  }
  const auto begin = [&](Session& session) {
    Execute(session, "begin");
    Write(session, dice);
  };
  begin(Main());
  End(Main(), dice, may_prepare);
  while (open_.size() < kMostOpen && dice.Percent(open_.empty() ? 85 : 25)) {
    if (idle_.empty()) idle_.push_back(Connect());
    open_.splice(open_.end(), idle_, idle_.begin());
    begin(open_.back());
  }
  CommitOneRow();
}

bool Load::Evict(bool far) {
  const int64_t xid = std::stoll(Execute(Main(), "select txid_current()").at(0).at(0));
  const int64_t left = kXidsPerPage - xid % kXidsPerPage;
  const bool moves_on = far || left <= kXidsBeforePageEnd;
  if (moves_on) {
    // Each block with an exception clause is a subtransaction. The last is on the next page.
    Execute(Main(), fmt::format("do $$ begin for i in 1..{} loop begin insert into burnt default "
                                "values; exception when division_by_zero then null; end; end loop; "
                                "end $$",
                                left));
  }
  CommitOneRow();
  // The relics' own pages may be gone, which need not end the sequence.
  const std::string query = origins_.EvictingQuery(evictions_++);
  if (Succeeds(Main().native, query)) {
    OnSubject([&] { return Main().subject.Query(query); });
  } else {
    Succeeds(Main().subject, query);
  }
  return moves_on;
}

void Load::Checkpoint() { Execute(Main(), "checkpoint"); }

void Load::Freeze() { Execute(Main(), "vacuum freeze"); }

void Load::AwaitAutovacuum() {
  const std::string is_done = fmt::format(
      "select age(datfrozenxid) < {} and not exists (select from pg_stat_activity where query like "
      "'autovacuum:%') from pg_database",
      kForcedFreezeAge);
  const auto finishes = [&](Connection& session, std::chrono::seconds patience) {
    return Eventually([&] { return session.Value(is_done) == "t"; }, patience);
  };
  if (!OnNative([&] { return finishes(Main().native, kNativePatience); }))
    throw NativeFailure("The native twin's autovacuum does not finish.");
  if (!OnSubject([&] { return finishes(Main().subject, std::chrono::seconds(60)); }))
    throw Problem("autovacuum does not finish on clogfs's twin alone", subject_->LogTail());
}

std::pair<Rows, Rows> Load::ReadRows() {
  return {OnNative([&] { return LedgerOf(Main().native); }),
          OnSubject([&] { return LedgerOf(Main().subject); })};
}

}  // namespace clogfs::lab::mishaps
