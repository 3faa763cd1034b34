#include "lab/rescues/load.h"

#include <fmt/core.h>

#include <utility>

namespace clogfs::lab::rescues {
namespace {

constexpr int kAccounts = 1200;
constexpr int kMixedClients = 4;
constexpr int kMostPreparedAtOnce = 6;

// Each pass of the loop is a subtransaction, and some of them abort.
std::string InSubtransactions(uint64_t count, uint64_t aborting_every,
                              const std::string& statement) {
  return fmt::format(
      "do $$ begin for i in 1..{} loop begin {}; perform 1 / (i % {}); "
      "exception when division_by_zero then null; end; end loop; end $$",
      count, statement, aborting_every);
}

}  // namespace

void MakeTables(const Cluster& cluster) {
  cluster.Connect().Query(fmt::format(
      "create table accounts (id int primary key, balance int); create table events (n int);"
      "create table churn (n int); insert into accounts select generate_series(1, {}), 0;"
      "select pg_replication_origin_create('elsewhere')",
      kAccounts));
}

std::string DigestOfTables(const Cluster& cluster) {
  return cluster.Connect().Value(
      "select concat_ws(' ', (select count(*) || ':' || sum(id * balance) from accounts),"
      "(select count(*) || ':' || sum(n) from events), (select count(*) from churn),"
      "(select count(*) from pg_prepared_xacts))");
}

MixedLoad::MixedLoad(const Cluster& cluster, Dice& dice)
    : dice_(dice), control_(cluster.Connect()) {
  for (int i = 0; i < kMixedClients; ++i) clients_.push_back({cluster.Connect()});
}

void MixedLoad::Run() {
  for (uint64_t steps = dice_.Between(80, 200); steps > 0; --steps) {
    const uint64_t choice = dice_.Between(0, 99);
    if (choice < 3) {
      EndAPreparedOne();
    } else if (choice < 6) {
      CommitFromAnOrigin();
    } else if (choice < 7) {
      control_.Query(dice_.Percent(50)
                         ? "select count(*) from events, (select max(balance) from accounts) a"
                         : "vacuum churn");
    } else {
      StepOrGiveUp(clients_[dice_.Between(0, kMixedClients - 1)]);
    }
  }
}

// A row lock follows the row's later versions, and waits there in spite of SKIP LOCKED.
void MixedLoad::StepOrGiveUp(Client& client) try { Step(client); } catch (const SqlError& error) {
  if (std::string_view(error.what()).find("lock timeout") == std::string_view::npos) throw;
  client.session.Query("rollback");
  client.open = false;
  client.savepoints = 0;
}

void MixedLoad::Step(Client& client) {
  Connection& session = client.session;
  if (!std::exchange(client.open, true)) {
    session.Query(
        fmt::format("begin; set local lock_timeout = 200; set local synchronous_commit = {}",
                    dice_.Percent(20) ? "off" : "on"));
  }
  const uint64_t first = dice_.Between(1, kAccounts);
  const auto free_rows = [&](uint64_t count, const char* lock) {
    return fmt::format("select id from accounts where id between {} and {} for {} skip locked",
                       first, first + count, lock);
  };
  const uint64_t choice = dice_.Between(0, 99);
  if (choice < 20) {
    session.Query(fmt::format("insert into events values ({})", first));
  } else if (choice < 35) {
    session.Query("update accounts set balance = balance + 1 where id in (" +
                  free_rows(40, "no key update") + ")");
  } else if (choice < 50) {
    session.Query(dice_.Percent(70) ? free_rows(kAccounts, "key share") : free_rows(60, "share"));
  } else if (choice < 55) {
    // Where others have locks, each of these makes a multixact.
    session.Query(InSubtransactions(
        dice_.Between(50, 700), dice_.Between(2, 50),
        fmt::format("perform from accounts where id = (i + {}) % {} for key share", first,
                    kAccounts)));
  } else if (choice < 59) {
    session.Query(InSubtransactions(dice_.Between(100, 6000), dice_.Between(2, 300),
                                    "insert into churn values (i)"));
  } else if (choice < 68) {
    session.Query("savepoint s");
    ++client.savepoints;
  } else if (choice < 76 && client.savepoints > 0) {
    session.Query(dice_.Percent(50) ? "release s" : "rollback to s; release s");
    --client.savepoints;
  } else {
    End(client);
  }
}

void MixedLoad::End(Client& client) {
  const bool prepares =
      dice_.Percent(25) &&
      control_.Number("select count(*) from pg_prepared_xacts") < kMostPreparedAtOnce;
  client.session.Query(
      prepares ? fmt::format("prepare transaction '{}'", dice_.Any() >> dice_.Between(0, 24))
      : dice_.Percent(70) ? "commit"
                          : "rollback");
  client.open = false;
  client.savepoints = 0;
}

void MixedLoad::EndAPreparedOne() {
  const std::vector<Row> names = control_.Query("select gid from pg_prepared_xacts order by 1");
  if (names.empty()) return;
  control_.Query(fmt::format("{} prepared '{}'", dice_.Percent(70) ? "commit" : "rollback",
                             names[dice_.Between(0, names.size() - 1)][0]));
}

void MixedLoad::CommitFromAnOrigin() {
  control_.Query("select pg_replication_origin_session_setup('elsewhere')");
  control_.Query("begin; insert into events values (1)");
  if (dice_.Percent(80)) {
    control_.Query(
        fmt::format("select pg_replication_origin_xact_setup('0/1', timestamptz '2011-01-01' + "
                    "interval '{} s')",
                    dice_.Between(0, 100'000'000)));
  }
  control_.Query("commit");
  if (dice_.Percent(30)) EndAPreparedOne();
  control_.Query("select pg_replication_origin_session_reset()");
}

}  // namespace clogfs::lab::rescues
