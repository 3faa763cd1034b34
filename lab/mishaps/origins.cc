#include "lab/mishaps/origins.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "clogengine/base/problem.h"
#include "clogengine/pg/data_directory.h"

namespace clogfs::lab::mishaps {
namespace {

constexpr PostgresVersion kPostgres17{1700};
constexpr int kRelicsPerBatch = 50;
constexpr int kRelicsPerTablePage = 226;
constexpr int kUnreadRows = 10;

// One more than the fewest buffers that the server can have for pg_xact.
int RelicBatches(PostgresVersion version) { return version < kPostgres17 ? 5 : 17; }

// In single-user mode, where no autovacuum answers the made-up oldest XID of an old pg_resetwal.
void RunAlone(const Cluster& cluster, const std::vector<std::string>& statements) {
  const Path script = cluster.LogFile().replace_filename("script");
  remove(script);
  AppendToFile(script, fmt::format("{}\n", fmt::join(statements, "\n")));
  AppendToFile(cluster.LogFile(), "");
  const Descriptor in(Checked(open(script.c_str(), O_RDONLY | O_CLOEXEC), "open a script"));
  const Descriptor log(
      Checked(open(cluster.LogFile().c_str(), O_WRONLY | O_APPEND | O_CLOEXEC), "open a log"));
  const Launch launch = cluster.Tool(
      "postgres", {"--single", "-D", cluster.data(), "-O", "-c", "exit_on_error=on", "postgres"});
  if (Process(launch, log.get(), log.get(), in.get()).Wait() != 0) {
    throw Problem("could not prepare a cluster", cluster.LogTail());
  }
}

// Leaves pg_xact as if every transaction before `xid` had committed.
void SkipTo(const Cluster& cluster, int xid) {
  const PostgresVersion version = cluster.postgres().version;
  const Xid next = ParseControlFile(ReadFile(cluster.data() / kControlFilePath), version)->next_xid;
  const Path file = cluster.data() / SlruPath(Slru::kXact, version) / "0000";
  std::string statuses = ReadFile(file);
  statuses.resize((xid / kXidsPerPage + 1) * kPageBytes);
  for (int skipped = static_cast<int>(next); skipped < xid; ++skipped) {
    statuses[skipped / 4] = static_cast<char>(statuses[skipped / 4] | 1 << skipped % 4 * 2);
  }
  resize_file(file, 0);
  AppendToFile(file, statuses);
  RunOrThrow(cluster.Tool("pg_resetwal", {"-x", std::to_string(xid), cluster.data()}));
}

void Initialize(Cluster& cluster) {
  const PostgresVersion version = cluster.postgres().version;
  std::vector<std::string> options;
  if (version >= kPostgres11) options.emplace_back("--wal-segsize=1");
  if (version >= kPostgres18) options.emplace_back("--no-data-checksums");
  cluster.Initialize(options);
  // Nothing may happen by the clock, or the twins would differ.
  cluster.Configure({{"autovacuum", "off"},
                     {"autovacuum_vacuum_cost_delay", "0"},
                     {"wal_receiver_status_interval", "1s"},
                     {"bgwriter_lru_maxpages", "0"},
                     {"checkpoint_timeout", "1h"},
                     {"max_wal_size", "1GB"},
                     {"restart_after_crash", "off"},
                     {"enable_seqscan", "off"},  // A scan would set every row's hint bits.
                     {"shared_buffers", "1MB"},
                     {"max_connections", "10"},
                     {"max_prepared_transactions", "10"},
                     {"max_wal_senders", "0"},
                     {"max_replication_slots", "0"},
                     {"max_worker_processes", "1"},
                     {"max_files_per_process", "100"},
                     {"track_counts", "off"}});
  if (version >= kPostgres10) cluster.Configure({{"max_logical_replication_workers", "0"}});
  if (version >= kPostgres11) cluster.Configure({{"jit", "off"}});
  if (version >= kPostgres18) cluster.Configure({{"io_method", "sync"}});
}

void Furnish(const Cluster& cluster) {
  const auto databases = [&] {
    return std::set<Path>(std::filesystem::directory_iterator(cluster.data() / "base"), {});
  };
  RunAlone(cluster,
           {"create table ledger (id int)", "create table relics (id int)",
            "create unlogged table burnt (n int)",
            fmt::format("insert into ledger select generate_series(1, {})", kSeats),
            "drop schema information_schema cascade",
            "update pg_database set datistemplate = false", "drop database template0",
            "drop database template1", "truncate pg_description", "delete from pg_statistic",
            "delete from pg_collation where oid > 1000", "vacuum full", "vacuum freeze"});
  for (const Path& database : databases()) {
    for (const Path& file : std::set<Path>(std::filesystem::directory_iterator(database), {})) {
      if (file.native().ends_with("_fsm") || file.native().ends_with("_vm")) remove(file);
    }
  }
  for (int page = 1; page <= RelicBatches(cluster.postgres().version); ++page) {
    SkipTo(cluster, page * kXidsPerPage + 100);
    RunAlone(cluster,
             {fmt::format("insert into relics select generate_series(1, {})", kRelicsPerBatch)});
  }
}

Path Finish(const Cluster& furnished, const Path& home, int page) {
  const Cluster cluster(furnished.postgres(), home);
  cluster.InitializeAsCopyOf(furnished);
  SkipTo(cluster, (page + 1) * kXidsPerPage - kXidsBeforePageEnd);
  const auto insert = [](int first) {
    return fmt::format("insert into ledger select generate_series({}, {})", first,
                       first + kUnreadRows - 1);
  };
  // Any VACUUM puts the oldest XID right.
  RunAlone(cluster, {"vacuum burnt", insert(kSeats + 1), "begin", insert(kSeats + kUnreadRows + 1),
                     "rollback"});
  const Path sparse = home / "sparse";
  RunOrThrow({{"cp", "-a", "--sparse=always", cluster.data(), sparse}});
  remove_all(cluster.data());
  return sparse;
}

}  // namespace

Origins Origins::Make(const Installation& postgres, const Path& home) {
  Cluster furnished(postgres, home / "furnished");
  Initialize(furnished);
  Furnish(furnished);
  return {postgres, Finish(furnished, home / "page", RelicBatches(postgres.version) + 1),
          Finish(furnished, home / "segment", kPagesPerSegment - 1)};
}

Rows Origins::FirstRows() {
  Rows rows;
  for (int row = 1; row <= kSeats + kUnreadRows; ++row) rows.insert(row);
  return rows;
}

int Origins::Relics(PostgresVersion version) { return RelicBatches(version) * kRelicsPerBatch; }

void ForceAutovacuum(const Cluster& cluster, bool forced) {
  cluster.Configure(
      {{"autovacuum_freeze_max_age", std::to_string(forced ? kForcedFreezeAge : 200'000'000)},
       {"vacuum_freeze_min_age", forced ? "0" : "50000000"}});
}

std::string Origins::EvictingQuery(int turn) const {
  std::vector<std::string> places;
  for (int batch = 0; batch < RelicBatches(postgres.version); ++batch) {
    const int index = batch * kRelicsPerBatch + turn % kRelicsPerBatch;
    places.push_back(
        fmt::format("'({},{})'", index / kRelicsPerTablePage, index % kRelicsPerTablePage + 1));
  }
  return fmt::format("select count(*) from relics where ctid = any (array[{}]::tid[])",
                     fmt::join(places, ","));
}

}  // namespace clogfs::lab::mishaps
