// What a user would get: the WAL shares the slow disk. `clogfs doctor` predicts each result.

#include <future>
#include <thread>

#include "lab/bench/pgbench.h"
#include "lab/bench/servers.h"

namespace clogfs::lab {
namespace {

struct WalLoad {
  const char* name;
  const char* script;
};

// A transaction that only takes an XID would never wait for the WAL.
constexpr std::array<WalLoad, 3> kWalLoads = {{
    {"inserts", "insert into pgbench_history (tid) values (1);\n"},
    {"TPC-B", ""},
    {"multixacts", "begin;\nselect 1 from pgbench_tellers for key share;\ncommit;\n"},
}};

// The share of the time that doctor expects clogfs to give back, in per cent. 0 for "no gain".
std::optional<double> PredictedByDoctor(const Cluster& cluster, const WalLoad& load) {
  auto busy = std::async(std::launch::async, [&] {
    RunPgbench(cluster, load.script, {"-c", "8", "-T", "4"});
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  const nlohmann::json report = nlohmann::json::parse(
      Run({{ClogfsBinary(), "doctor", "--seconds", "2", "--format", "json", "-D", cluster.data()}})
          .out);
  busy.get();
  if (report.at("gain") == "unknown") return std::nullopt;
  return 100 * report.at("stalled_share").get<double>();
}

}  // namespace

Results WalOnTheDisk(const BenchSetup& setup) {
  Results results("wal",
                  On(setup, "8 clients, commit timestamps, WAL on the same disk; 5 ms flush"));
  Servers servers(setup, kCommitTimestamps, 4, {kSlowFlush, true}, {kNative, Clogfs()});
  for (const std::string synchronous : {"off", "on"}) {
    for (Stage& stage : servers->all()) {
      stage.cluster().Connect().Query("alter database postgres set synchronous_commit = " +
                                      synchronous);
    }
    for (const WalLoad& load : kWalLoads) {
      const std::string label = fmt::format("{}, sync {}: ", load.name, synchronous);
      servers->Interleave(setup.rounds, [&](Stage& stage) {
        const PgbenchRun run =
            RunPgbench(stage.cluster(), load.script, {"-l", "-c", "8", "-T", "2"});
        results.Add(label + kRate, stage.name(), run.per_second);
        results.Add(label + "p99.9, ms", stage.name(), Quantile(run.latencies_ms, 0.999));
      });
      const std::string gain = label + "time saved, %";
      results.Add(gain, "measured", 100 * (1 - results.Ratio(label + kRate, "native", "clogfs")));
      if (const auto predicted = PredictedByDoctor(servers->all().front().cluster(), load)) {
        results.Add(gain, "doctor", *predicted);
      }
      results.AtLeast(label + "clogfs / native", results.Ratio(label + kRate, "clogfs", "native"),
                      0.97);
    }
  }
  return results;
}

}  // namespace clogfs::lab
