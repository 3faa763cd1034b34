#include <fmt/core.h>

#include "clogengine/base/jobs.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/data_directory.h"
#include "clogengine/pg/wal/wal_layout.h"
#include "iosched/linux_disk.h"
#include "lab/bench/race.h"
#include "lab/bench/stage.h"
#include "lab/clogfs_program.h"
#include "lab/rig.h"
#include "lab/stand_in.h"

namespace clogfs::lab {
namespace {

constexpr int kRescueScale = 30;  // pgbench's, for 3 million rows.
constexpr int kRescueTransactions = 100'000;

constexpr std::chrono::milliseconds kReadLatency(1);

void RaceTheTool(
    Results& results, const BenchSetup& setup, const std::string& what, const Runner& ours,
    const Launch& tool, double target, const std::function<void()>& prepare = [] {}) {
  const Runner theirs{Path(tool.command[0]).filename(), tool};
  results.AtLeast(fmt::format("speed of {} / {}", what, theirs.name),
                  Race(results, setup, what, ours, theirs, prepare), target);
  results.AtMost("memory of " + what + ", MiB", results.MedianOf(what + ", MiB", ours.name), 256);
}

void ForgetCachedFiles(const Path& folder) {
  const std::unique_ptr<Directory> top = OpenLinuxDirectory(folder);
  top->SyncFilesystem();
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) top->Open(entry.path(), Access::kRead)->DropCachedPages();
  }
}

// With no WAL but the last segment, a deep check is all about the tables.
void MoveOldWal(const Cluster& cluster, const ControlFile& control, const Path& to) {
  MakeClusterFolder(to);
  for (const auto& entry : std::filesystem::directory_iterator(cluster.WalFolder())) {
    const std::string name = entry.path().filename();
    if (wal::IsSegmentName(name) &&
        wal::StartOf(name, control.wal_segment_bytes) + control.wal_segment_bytes <= control.redo)
      rename(entry.path(), to / name);
  }
}

}  // namespace

Results RescueSpeed(const BenchSetup& setup) {
  if (setup.postgres.version < kPostgres12) {
    throw Problem("the rescue workload needs PostgreSQL 12 or later", "",
                  "Name one with --bindir.");
  }
  Cluster cluster(setup.postgres, setup.folder);
  cluster.Initialize({"--data-checksums"});
  cluster.Configure({{"fsync", "off"}, {"autovacuum", "off"}, {"track_commit_timestamp", "on"}});
  cluster.KeepWal();
  cluster.Start();
  // Made by the server, the rows are not frozen, and each has a record.
  RunOrThrow(cluster.Tool("pgbench", {"-i", "-I", "dt"}));
  Connection session = cluster.Connect();
  session.Query(
      fmt::format("insert into pgbench_accounts select n, 1, 0, '' from generate_series(1, {}) n",
                  kRescueScale * 100'000));
  session.Query("alter table pgbench_accounts add primary key (aid)");
  session.Query(
      fmt::format("do $$ begin for i in 1..{} loop update pgbench_accounts set abalance = i where "
                  "aid = i * 7919 % {}; "
                  "commit; end loop; end $$",
                  kRescueTransactions, kRescueScale * 100'000));
  cluster.Stop();

  const ControlFile control =
      ParseControlFile(ReadFile(cluster.data() / kControlFilePath), setup.postgres.version).value();
  const auto mib_in = [](const Path& folder) {
    uint64_t bytes = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      if (entry.is_regular_file()) bytes += entry.file_size();
    }
    return bytes / kMiB;
  };
  Results results("rescue",
                  fmt::format("{} MiB of WAL and {} MiB of tables and indexes, cached, and cold "
                              "with 1 ms for a read; the whole of each command",
                              control.checkpoint / kMiB - 16, mib_in(cluster.data() / "base")));
  Stage cold(kNative, cluster, setup.folder / "cold", {{}, true});
  cold.disk().Command(fmt::format("read-us {}", std::chrono::microseconds(kReadLatency).count()));
  for (const Cluster* one : {&cluster, &cold.cluster()}) {
    const bool is_cold = one != &cluster;
    const std::string how = is_cold ? ", cold" : "";
    const auto prepare = [&] {
      if (is_cold) ForgetCachedFiles(one->data());
    };
    // The oldest XID takes it through all the WAL, and no table.
    RaceTheTool(results, setup, "explain" + how, ClogfsOn(*one, {"explain", "3"}),
                one->Tool("pg_waldump", {"--stats", "-p", one->WalFolder(), "-s", "0/1000028", "-e",
                                         wal::LocationText(control.checkpoint)}),
                is_cold ? 3 : 2, prepare);
    MoveOldWal(*one, control, one->data().parent_path() / "archive");
    const Launch checksums = one->Tool("pg_checksums", {"--check", "-D", one->data()});
    const double target = is_cold ? 3 : Jobs() > 2 ? 2 : 1.8;
    RaceTheTool(results, setup, "check --deep" + how, ClogfsOn(*one, {"check", "--deep"}),
                checksums, target, prepare);
    if (!is_cold)
      RaceTheTool(results, setup, "impact", ClogfsOn(*one, {"impact"}), checksums, target);
  }
  const std::string slow =
      fmt::format("sleep 0.05; cp {}/%f %p", ShellWord(setup.folder / "archive"));
  results.AtLeast("speed with a slow restore command, all jobs / one",
                  Race(results, setup, "a slow restore command",
                       ClogfsOn(cluster, {"explain", "3", "--restore-command", slow}),
                       ClogfsOn(cluster, {"explain", "3", "--restore-command", slow, "--jobs", "1"},
                                "--jobs 1")),
                  2);
  return results;
}

}  // namespace clogfs::lab
