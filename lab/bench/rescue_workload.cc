#include <fmt/core.h>
#include <sys/resource.h>

#include "clogengine/base/problem.h"
#include "clogengine/pg/data_directory.h"
#include "clogengine/pg/wal/wal_layout.h"
#include "lab/bench/workloads.h"
#include "lab/clogfs_program.h"
#include "lab/rig.h"
#include "lab/stand_in.h"

namespace clogfs::lab {
namespace {

constexpr int kRescueScale = 30;  // pgbench's, for 3 million rows.
constexpr int kRescueTransactions = 100'000;

// It runs in a child of its own, whose only child it is, so that the peak is its alone.
double PeakMibOf(const Launch& launch, const Path& folder) {
  const Path note = folder / "peak";
  remove(note);
  Process([&] {
    RunOrThrow(launch);
    rusage usage{};
    getrusage(RUSAGE_CHILDREN, &usage);
    AppendToFile(note, std::to_string(usage.ru_maxrss));
  }).Wait();
  return std::stod(ReadFile(note)) / 1024;
}

void Race(Results& results, const BenchSetup& setup, const std::string& what, const Launch& ours,
          const Launch& theirs) {
  const std::string rival = Path(theirs.command[0]).filename();
  const std::string metric = what + ", ms";
  for (uint64_t turn = 0; turn < 2 * setup.rounds; ++turn) {
    const bool is_ours = (turn + turn / 2) % 2 == 0;  // Each goes first in every other round.
    results.Add(metric, is_ours ? "clogfs" : rival,
                MicrosecondsFor([&] { RunOrThrow(is_ours ? ours : theirs); }) / 1000);
  }
  results.AtLeast(fmt::format("speed of {} / {}", what, rival),
                  results.MedianOf(metric, rival) / results.MedianOf(metric, "clogfs"), 1);
  results.AtMost("memory of " + what + ", MiB", PeakMibOf(ours, setup.folder), 256);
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
  Results results(
      "rescue",
      fmt::format(
          "{} MiB of WAL and {} MiB of tables and indexes, all cached; the whole of each command",
          control.checkpoint / kMiB - 16, mib_in(cluster.data() / "base")));
  const auto clogfs = [&](std::vector<std::string> words) {
    words.insert(words.begin(), ClogfsBinary());
    words.insert(words.end(), {"-D", cluster.data()});
    return Launch{words};
  };
  // The oldest XID takes it through all the WAL, and no table.
  Race(results, setup, "explain", clogfs({"explain", "3"}),
       cluster.Tool("pg_waldump", {"--stats", "-p", cluster.WalFolder(), "-s", "0/1000028", "-e",
                                   fmt::format("{:X}/{:X}", control.checkpoint >> 32,
                                               static_cast<uint32_t>(control.checkpoint))}));
  // With no WAL but the last segment, a deep check is all about the tables.
  for (const auto& entry : std::filesystem::directory_iterator(cluster.WalFolder())) {
    const std::string name = entry.path().filename();
    if (wal::IsSegmentName(name) &&
        wal::StartOf(name, control.wal_segment_bytes) + control.wal_segment_bytes <= control.redo) {
      remove(entry.path());
    }
  }
  const Launch checksums = cluster.Tool("pg_checksums", {"--check", "-D", cluster.data()});
  Race(results, setup, "check --deep", clogfs({"check", "--deep"}), checksums);
  Race(results, setup, "impact", clogfs({"impact"}), checksums);
  return results;
}

}  // namespace clogfs::lab
