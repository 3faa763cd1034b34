// clogfs-crash: what recording costs pgbench, and how fast states are checked.

#include <fmt/core.h>

#include "lab/bench/pgbench.h"
#include "lab/bench/workloads.h"
#include "lab/clogfs_program.h"
#include "lab/stand_in.h"

namespace clogfs::lab {
namespace {

constexpr const char* kLoad = "pgbench -i -q -s 1";
constexpr const char* kQuery = "select count(*) from pgbench_history";
constexpr const char* kStates = "states/s";
constexpr int kStatesInARound = 60;
constexpr int kCopiesInARound = 5;

nlohmann::json RunTester(const BenchSetup& setup, const std::string& workload, int states) {
  return nlohmann::json::parse(
      RunOrThrow({{CrashBinary(), "run", "--pg", setup.postgres.bindir, "--setup", kLoad,
                   "--workload", workload, "--check", fmt::format("psql -c '{}'", kQuery),
                   "--states", std::to_string(states), "--format", "json"},
                  std::nullopt,
                  {"REPORT=" + (setup.folder / "report").native()}}));
}

double RateWhileRecording(const BenchSetup& setup) {
  RunTester(setup, R"(pgbench -n -M prepared -c 4 -T 3 >"$REPORT")", 1);
  return RateIn(ReadFile(setup.folder / "report"));
}

double RateInMemory(const Cluster& loaded, const Path& folder) {
  Cluster cluster(loaded.postgres(), folder);
  cluster.InitializeAsCopyOf(loaded);
  cluster.Start();
  const double rate = RunPgbench(cluster, "", {"-c", "4", "-T", "3"}).per_second;
  cluster.Kill();
  remove_all(folder);
  return rate;
}

void CopyAndStart(const Cluster& crashed, const Path& folder) {
  Cluster copy(crashed.postgres(), folder);
  copy.InitializeAsCopyOf(crashed);
  copy.Start();
  RunOrThrow(copy.Tool("psql", {"-c", kQuery}));
  copy.StopImmediately();
  remove_all(folder);
}

}  // namespace

Results CrashTester(const BenchSetup& setup) {
  Results results("crash",
                  fmt::format("PostgreSQL {}, pgbench at scale 1; the copies are in memory",
                              setup.postgres.version.Name()));
  MakeClusterFolder(setup.folder);
  Cluster loaded(setup.postgres, setup.folder / "loaded");
  loaded.Create({"-E", "UTF8"});
  loaded.Start();
  RunOrThrow(loaded.Tool("pgbench", {"-i", "-q", "-s", "1"}));
  loaded.Stop();
  // Half way through the tester's workload, as its states are on average.
  Cluster crashed(setup.postgres, setup.folder / "crashed");
  crashed.InitializeAsCopyOf(loaded);
  crashed.Start();
  RunPgbench(crashed, "", {"-c", "4", "-t", "125"});
  crashed.StopImmediately();

  for (uint64_t turn = 0; turn < 2 * setup.rounds; ++turn) {
    if ((turn + turn / 2) % 2 == 0) {  // Each goes first in every other round.
      results.Add(kRate, "clogfs-crash", RateWhileRecording(setup));
      const auto report = RunTester(setup, "pgbench -n -c 4 -t 250", kStatesInARound);
      results.Add(kStates, "clogfs-crash",
                  report.at("states").get<double>() / report.at("seconds").get<double>());
    } else {
      results.Add(kRate, "by hand", RateInMemory(loaded, setup.folder / "copy"));
      const double microseconds = MicrosecondsFor([&] {
        for (int i = 0; i < kCopiesInARound; ++i) CopyAndStart(crashed, setup.folder / "copy");
      });
      results.Add(kStates, "by hand", 1e6 * kCopiesInARound / microseconds);
    }
  }
  results.AtLeast("pgbench while recording / on tmpfs",
                  results.Ratio(kRate, "clogfs-crash", "by hand"), 0.62);
  results.AtLeast("states a second / copying and starting",
                  results.Ratio(kStates, "clogfs-crash", "by hand"), 3);
  return results;
}

}  // namespace clogfs::lab
