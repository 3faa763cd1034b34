#include "lab/crash/workload.h"

#include <fmt/core.h>

#include "clogengine/pg/entries.h"

namespace clogfs::lab {
namespace {

// The counters start shortly before their first segments end, so that a few seconds of work create
// new segments and let the old ones be truncated.
constexpr Xid kFirstXid = 1'048'576 - 30'000;
constexpr uint32_t kFirstMultixact = 65'536 - 20'000;
constexpr uint32_t kFirstMember = 52'352 - 2'000;
// The pages of pg_xact between the two outnumber its buffers, which are 16 from PostgreSQL 17.
constexpr Xid kXidsPerPage = 32'768;
constexpr Xid kFrozenXid = kFirstXid - 20 * kXidsPerPage;
constexpr int kEvictionsPerTurn = 300;

// Each turn of burn's loop uses up an XID, a multixact and its members, and leaves no row behind.
constexpr const char* kSchema = R"(
  create table entries (id bigint, part int);
  create index on entries (id);
  create table relocked (id bigint, part int);
  create index on relocked (id);
  create table fuel as select 1 as n;
  create function burn(turns int) returns void language plpgsql as $$
  begin
    perform from fuel for key share;
    for turn in 1..turns loop
      begin
        perform from fuel for share;
        raise sqlstate 'CL000';
      exception when sqlstate 'CL000' then
      end;
    end loop;
  end $$;
  create unlogged table scrap (n int);
  create function turn_page() returns void language plpgsql as $$
  begin
    for turn in 1..32768 - txid_current() % 32768 loop
      begin
        insert into scrap values (0);
      exception when sqlstate 'CL000' then
      end;
    end loop;
  end $$)";

// Looking up a status on each of those pages evicts all others but the newest.
std::string Sweep() {
  return fmt::format("select count(txid_status(n)) from generate_series({}, {}, {}) n",
                     kFrozenXid + kXidsPerPage, kFirstXid, kXidsPerPage);
}

void AdvanceCounters(const Cluster& cluster) {
  const PostgresVersion version = cluster.postgres().version;
  RunOrThrow(
      cluster.Tool(version < kPostgres10 ? "pg_resetxlog" : "pg_resetwal",
                   {"-x", std::to_string(kFrozenXid), "-m", fmt::format("{0},{0}", kFirstMultixact),
                    "-O", std::to_string(kFirstMember), cluster.data()}));
  // Only as far as the page in use, so that the server must extend the files itself.
  const auto extend = [&](Slru slru, WideEntry entry) {
    const PageId page = PageHolding(slru, entry);
    const Path file = cluster.data() / PathOf(page.segment, version);
    AppendToFile(file, "");
    GiveToClusterUser(file);
    resize_file(file, (page.page + 1) * kPageBytes);
  };
  extend(Slru::kXact, kFrozenXid);
  extend(OffsetsSlru(version), kFirstMultixact);
  extend(MembersSlru(version), kFirstMember);
}

// As if all the transactions between had aborted.
void SkipToFirstXid(const Cluster& cluster) {
  RunOrThrow(cluster.Tool("pg_resetwal", {"-x", std::to_string(kFirstXid), cluster.data()}));
  const Path segment = cluster.data() / SlruPath(Slru::kXact, cluster.postgres().version) / "0000";
  AppendToFile(segment, std::string(kFirstXid / 4 - file_size(segment), '\xAA'));
  resize_file(segment, (kFirstXid / kXidsPerPage + 1) * kPageBytes);
}

}  // namespace

std::string SecondPart(EntryId id, Dice& dice) {
  switch (dice.Between(0, 2)) {
    case 0:
      return fmt::format("insert into entries values ({}, 1)", id);
    case 1:
      return fmt::format(
          "savepoint kept; insert into entries values ({0}, 1); release kept;"
          "savepoint undone; insert into entries values ({0}, 9); rollback to undone",
          id);
    default:
      // Locked by the transaction and updated by its subtransaction, so only a multixact tells that
      // part 7 is dead.
      return fmt::format(
          "insert into relocked values ({0}, 7); select from relocked where id = {0} for share;"
          "savepoint again; update relocked set part = 1 where id = {0}",
          id);
  }
}

void PrepareCluster(Cluster& cluster) {
  const PostgresVersion version = cluster.postgres().version;
  cluster.Initialize(version >= kPostgres11 ? std::vector<std::string>{"--wal-segsize=1"}
                                            : std::vector<std::string>{});
  AdvanceCounters(cluster);
  cluster.Configure({{"shared_buffers", "2MB"},  // Which gives each SLRU its fewest buffers.
                     {"max_connections", "20"},
                     {"max_prepared_transactions", "20"},
                     {"autovacuum", "off"},
                     {"enable_seqscan", "off"},
                     {"restart_after_crash", "off"},
                     {"log_checkpoints", "off"},
                     {"wal_retrieve_retry_interval", "100ms"}});
  if (version >= kPostgres11) cluster.Configure({{"jit", "off"}});
  cluster.Start();
  Connection session = cluster.Connect();
  // With one database, one VACUUM FREEZE is enough to truncate the SLRUs.
  session.Query("update pg_database set datistemplate = false");
  session.Query("drop database template0");
  session.Query("drop database template1");
  session.Query(kSchema);
  if (!session.Query("select from pg_available_extensions where name = 'amcheck'").empty()) {
    session.Query("create extension amcheck");
  }
  session.Query("vacuum freeze");
  cluster.Stop();
  SkipToFirstXid(cluster);
  cluster.Configure({{"track_commit_timestamp", "on"}});
  cluster.Start();
  cluster.Connect().Query("vacuum fuel");  // Old releases of pg_resetwal lose the oldest XID.
  cluster.Stop();
}

Workload::Workload(Options options) : options_(std::move(options)), dice_(options_.seed) {
  const Cluster& primary = options_.primary;
  // The slow ones stay open, or prepared, across checkpoints, and then change pages evicted long
  // ago.
  for (const uint64_t longest_pause_ms : {0, 3, 150, 400}) {
    AddClient(primary, [=, this](Connection& session, Dice& dice) {
      Transact(session, dice, longest_pause_ms);
    });
  }
  AddClient(primary, [](Connection& session, Dice& dice) {
    session.Query(fmt::format("select burn({})", dice.Between(200, 2000)));
  });
  AddClient(primary, [this](Connection& session, Dice& dice) {
    Pause(dice.Between(10, 200));
    const Entries before = options_.ledger.Snapshot();
    session.Query("checkpoint");
    options_.ledger.NoteCheckpoint(before);
  });
  if (options_.standby != nullptr) {
    AddClient(*options_.standby, [this](Connection& session, Dice& dice) {
      Pause(dice.Between(10, 200));
      session.Query("checkpoint");
    });
  }
  if (EvictsXact()) {
    AddClient(primary, [this](Connection& session, Dice& /*dice*/) { EvictXact(session); });
  }
  if (EvictsXact() && options_.standby != nullptr) {
    AddClient(*options_.standby, [this](Connection& session, Dice& /*dice*/) {
      session.Query(Sweep());
      Pause(1);
    });
  }
  // Not every time, because it sets the hint bits of all that has committed so far. It also takes
  // away the pages that a sweep reads.
  if (!EvictsXact() && dice_.Percent(30)) {
    AddClient(primary, [this](Connection& session, Dice& dice) {
      Pause(dice.Between(0, 500));
      if (!stopping_) session.Query("vacuum freeze");
      Pause(2000);
    });
  }
}

void Workload::AddClient(const Cluster& server, Step step) {
  clients_.emplace_back(
      [this, &server, step = std::move(step), dice = Dice(dice_.Any())]() mutable {
        try {
          Connection session = server.Connect();
          while (!stopping_) step(session, dice);
        } catch (const SqlError& error) {
          if (options_.power_is_off()) return;
          const std::lock_guard lock(mutex_);
          errors_.emplace_back(error.what());
        }
      });
}

// The ledger is told of each request before it is sent, and of each answer after it has come.
void Workload::Transact(Connection& session, Dice& dice, uint64_t longest_pause_ms) {
  const EntryId id = options_.ledger.NewEntry();
  Entry entry;
  const auto ask = [&](Fate meanwhile, const std::string& sql, Fate afterwards) {
    options_.ledger.Set(id, {meanwhile, entry.xid});
    session.Query(sql);
    options_.ledger.Set(id, {entry.fate = afterwards, entry.xid});
  };
  entry.xid = session.Number(
      fmt::format("begin; insert into entries values ({}, 0); {}; select txid_current()", id,
                  SecondPart(id, dice)));

  const bool two_phase = dice.Percent(longest_pause_ms > 100 ? 60 : 10);
  if (two_phase) ask(Fate::kInDoubt, fmt::format("prepare transaction '{}'", id), Fate::kPrepared);
  Pause(dice.Between(0, longest_pause_ms));
  const std::string which = two_phase ? fmt::format(" prepared '{}'", id) : "";
  if (dice.Percent(20)) {
    return ask(two_phase ? Fate::kInDoubt : Fate::kAborted, "rollback" + which, Fate::kAborted);
  }
  ask(two_phase ? Fate::kFinishing : Fate::kInDoubt, "commit" + which, Fate::kCommitted);
  if (options_.primary.postgres().version < kPostgres95) return;
  entry.commit_time =
      session.Value(fmt::format("select pg_xact_commit_timestamp('{}')", entry.xid));
  options_.ledger.Set(id, entry);
}

bool Workload::EvictsXact() const {
  return options_.evicts_xact && options_.primary.postgres().version >= kPostgres10;
}

// The newest page is never evicted. So this takes XIDs, turns the page, and aborts them one by one.
void Workload::EvictXact(Connection& session) {
  std::string savepoints = "begin;";
  for (int i = 0; i < kEvictionsPerTurn; ++i) {
    savepoints += fmt::format("savepoint s{}; insert into scrap values (0);", i);
  }
  session.Query(savepoints + "select turn_page()");
  for (int i = kEvictionsPerTurn; i-- > 0 && !stopping_; ++xact_evictions_) {
    session.Query(fmt::format("rollback to s{}; {}", i, Sweep()));
    Pause(1);
  }
  session.Query("rollback");
}

void Workload::AwaitXactEvictions() const {
  if (EvictsXact()) Eventually([this] { return xact_evictions_ >= 20; }, std::chrono::seconds(10));
}

void Workload::Pause(uint64_t milliseconds) const {
  if (milliseconds == 0) return;
  Eventually([this] { return stopping_.load(); }, std::chrono::milliseconds(milliseconds));
}

std::vector<std::string> Workload::Finish() {
  stopping_ = true;
  for (std::thread& client : std::exchange(clients_, {})) client.join();
  return errors_;
}

}  // namespace clogfs::lab
