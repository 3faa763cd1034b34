#include "lab/drills/books.h"

#include <fmt/format.h>

namespace clogfs::lab::drills {
namespace {

constexpr int kIds = 40;
// Each begins with rows for half of the IDs.
constexpr std::array kFilled = {"accounts", "parents", "parts", "docs"};

int64_t FirstVersion(size_t table, int id) { return static_cast<int64_t>(table) * 100 + id; }

}  // namespace

void MakeBooks(const Cluster& cluster) {
  Connection session = cluster.Connect();
  const auto make = [&](const char* name, const char* more, const char* how = "") {
    session.Query(
        fmt::format("create table {} (v bigint, was bigint, id int {}) {}", name, more, how));
  };
  make("log", "");
  make("accounts", "primary key");
  make("parents", "primary key");
  make("children", "references parents");
  make("docs", "unique, body text default repeat('x', 5000)");
  session.Query("alter table docs alter body set storage external");
  if (cluster.postgres().version < kPostgres11) {
    make("parts", "");
  } else {
    make("parts", "", "partition by range (id)");
    session.Query(
        "create table parts_low partition of parts for values from (0) to (20);"
        "create table parts_high partition of parts for values from (20) to (100)");
  }
  session.Query("create index on parts (id)");
  for (size_t i = 0; i < kFilled.size(); ++i) {
    session.Query(
        fmt::format("insert into {} (v, id) select {} + n, n from generate_series(2, {}, 2) n",
                    kFilled.at(i), FirstVersion(i, 0), kIds));
  }
  for (const char* database : {"template1", "postgres"})
    cluster.Connect(database).Query("vacuum freeze");
}

Versions LiveRows(const Cluster& cluster) {
  Versions live;
  Connection session = cluster.Connect();
  for (const char* table : {"log", "accounts", "parents", "children", "docs", "parts"}) {
    for (const Row& row : session.Query(fmt::format("select v from {}", table)))
      live[std::stoll(row.at(0))] = table;
  }
  return live;
}

Books::Books(Dice& dice) : dice_(dice), ledger_{{.committed = true}} {
  for (size_t i = 0; i < kFilled.size(); ++i) {
    for (int id = 2; id <= kIds; id += 2) ledger_[0].made[FirstVersion(i, id)] = kFilled.at(i);
  }
}

// No statement breaks a rule, as the server sees the rows.
void Books::Change(Connection& session, bool moves_rows, Transaction& entry) {
  const std::string table =
      std::array{"accounts", "accounts", "parents", "children", "docs", "parts"}.at(
          dice_.Between(0, 5));
  const uint64_t id = dice_.Between(1, kIds);
  const int64_t version = ++last_version_;
  const std::string one =
      fmt::format("id = {1} and v = (select min(v) from {0} where id = {1})", table, id);
  const uint64_t choice = dice_.Between(0, 99);
  std::string sql;
  if (choice < 45) {
    sql = fmt::format(
        "insert into {} (v, id) select {}, {} where {} exists (select 1 from {} where id = {}) "
        "returning v, null",
        table, version, id, table == "children" ? "" : "not",
        table == "children" ? "parents" : table, id);
  } else if (choice < 80) {
    sql = fmt::format("update {} set was = v, v = {}{} where {} returning v, was", table, version,
                      table == "parts" && moves_rows ? fmt::format(", id = {}", kIds + 1 - id) : "",
                      one);
  } else {
    sql = fmt::format("delete from {} where {} {} returning null, v", table, one,
                      table == "parents"
                          ? fmt::format("and not exists (select 1 from children where id = {})", id)
                          : "");
  }
  for (const Row& row : session.Query(sql)) {
    if (!row.at(0).empty()) entry.made[version] = table;
    if (!row.at(1).empty()) entry.ended.insert(std::stoll(row.at(1)));
  }
}

Transaction Books::Work(Connection& session, bool moves_rows) {
  Transaction entry{++last_version_};
  entry.made[entry.log_row] = "log";
  session.Query(fmt::format("insert into log (v) values ({})", entry.log_row));
  for (uint64_t changes = dice_.Between(1, 3); changes > 0; --changes) {
    if (dice_.Percent(25)) session.Query("savepoint kept");
    Change(session, moves_rows, entry);
  }
  return entry;
}

void Books::Run(const Cluster& cluster, uint64_t transactions) {
  Connection session = cluster.Connect();
  const bool moves_rows = cluster.postgres().version >= kPostgres11;
  for (; transactions > 0; --transactions) {
    // By index, so that most rows stay without hints.
    session.Query("begin; set local enable_seqscan = off; set local enable_bitmapscan = off");
    try {
      Transaction entry = Work(session, moves_rows);
      if (dice_.Percent(10)) {
        session.Query("savepoint dropped");
        ledger_.push_back(Work(session, moves_rows));
        session.Query("rollback to dropped");
      }
      entry.committed = dice_.Percent(85);
      session.Query(entry.committed ? "commit" : "rollback");
      ledger_.push_back(entry);
    } catch (const SqlError& error) {
      if (error.code().empty()) throw;
      session.Query("rollback");  // A server that misjudges rows can break its own rules.
    }
  }
}

Versions Books::RightRows(size_t count) const {
  Versions rows;
  for (size_t i = 0; i < std::min(count, ledger_.size()); ++i) {
    if (!ledger_[i].committed) continue;
    rows.insert(ledger_[i].made.begin(), ledger_[i].made.end());
    for (const int64_t version : ledger_[i].ended) rows.erase(version);
  }
  return rows;
}

}  // namespace clogfs::lab::drills
