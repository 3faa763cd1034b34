#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <future>
#include <thread>

#include "lab/bench/pgbench.h"
#include "lab/bench/servers.h"
#include "lab/bench/workloads.h"
#include "lab/usage.h"

namespace clogfs::lab {
namespace {

using std::chrono::milliseconds;

constexpr double kStallMs = 4;
constexpr const char* kTakeXid = "select txid_current();\n";

double RateRatio(const Results& results, const std::string& metric) {
  return results.MedianOf(metric, "clogfs") / results.MedianOf(metric, "native");
}

// The slowest transaction in each hundredth of a second.
void AppendTimeline(const Path& path, const std::string& contender, const PgbenchRun& run) {
  std::map<int64_t, double> slowest;
  for (size_t i = 0; i < run.ends_s.size(); ++i) {
    double& latency = slowest[static_cast<int64_t>(run.ends_s[i] * 100)];
    latency = std::max(latency, run.latencies_ms[i]);
  }
  std::string rows;
  for (const auto& [slot, latency] : slowest) {
    rows +=
        fmt::format("{}\t{:.2f}\t{:.3f}\n", contender, static_cast<double>(slot) / 100, latency);
  }
  AppendToFile(path, rows);
}

struct CheckpointTimes {
  Samples sync_ms;  // As the server logs it. Up to 13, that leaves the SLRUs out.
  Samples whole_ms;
};

CheckpointTimes TakeCheckpoints(const Cluster& cluster, int count, milliseconds interval) {
  CheckpointTimes times;
  Connection session = cluster.Connect();
  for (int i = 0; i < count; ++i) {
    std::this_thread::sleep_for(interval);
    session.Query("checkpoint");
    const std::string log = cluster.LogSinceLaunch();
    times.sync_ms.push_back(1000 * std::stod(log.substr(log.rfind(" sync=") + 6)));
    times.whole_ms.push_back(1000 * std::stod(log.substr(log.rfind(" total=") + 7)));
  }
  return times;
}

}  // namespace

Results XidStall(const BenchSetup& setup) {
  constexpr int kXidsPerPage = 32'768;
  const std::string metric = "over 4 ms in 196,608 transactions";
  Results results("stall", On(setup, "select txid_current(), 1 client; 5 ms flush"));
  Servers servers(setup, {}, 0, {kSlowFlush});
  const auto run = [](Stage& stage, int pages) {
    return RunPgbench(stage.cluster(), kTakeXid,
                      {"-l", "-t", std::to_string(pages * kXidsPerPage)});
  };
  servers->Interleave(1, [&](Stage& stage) { run(stage, 4); });  // Fills the server's buffers.
  servers->Interleave(setup.rounds, [&](Stage& stage) {
    const PgbenchRun measured = run(stage, 6);
    results.Add(metric, stage.name(), measured.Over(kStallMs));
    results.Add(kRate, stage.name(), measured.per_second);
  });
  results.AtMost("stalls with clogfs, against the most with fsync=off",
                 results.MedianOf(metric, "clogfs"),
                 Quantile(results.SamplesOf(metric, "fsync=off"), 1));
  return results;
}

Results CommitTimestamps(const BenchSetup& setup) {
  const std::string metric = "over 4 ms, per million";
  Results results("commit-ts",
                  On(setup, "select txid_current(), 8 clients, commit timestamps; 5 ms flush"));
  Servers servers(setup, kCommitTimestamps, 0, {kSlowFlush});
  uint64_t turns = 0;
  servers->Interleave(setup.rounds, [&](Stage& stage) {
    const PgbenchRun run = RunPgbench(stage.cluster(), kTakeXid, {"-l", "-c", "8", "-T", "3"});
    results.Add(kRate, stage.name(), run.per_second);
    results.Add(metric, stage.name(),
                1e6 * run.Over(kStallMs) / static_cast<double>(run.transactions));
    const bool last_round = turns++ / servers->all().size() + 1 == setup.rounds;
    if (last_round && !setup.timeline.empty()) AppendTimeline(setup.timeline, stage.name(), run);
  });
  results.AtLeast("clogfs / native, throughput", RateRatio(results, kRate), 1.4);
  results.AtMost("clogfs / native, over 4 ms", RateRatio(results, metric), 0.01);
  results.AtLeast("clogfs / fsync=off, throughput", results.Ratio(kRate, "clogfs", "fsync=off"),
                  0.97);
  results.AtMost("over 4 ms, against 1.25 times fsync=off's", results.MedianOf(metric, "clogfs"),
                 1.25 * results.MedianOf(metric, "fsync=off"));
  return results;
}

Results FixedRate(const BenchSetup& setup) {
  constexpr std::array kRates = {200, 2000};
  constexpr std::array kMetrics = {"skipped", "latency deviation, ms", "checkpoint sync, ms",
                                   "whole checkpoint, ms"};
  const auto metric = [&](int rate, size_t which) {
    return fmt::format("{}/s: {}", rate, kMetrics.at(which));
  };
  Results results("rate", On(setup,
                             "TPC-B at a fixed rate, 16 clients, 5 ms limit, commit timestamps, "
                             "3 checkpoints in 7 s; 5 ms flush"));
  Servers servers(setup, kCommitTimestamps, 4, {kSlowFlush});
  for (const int rate : kRates) {
    servers->Interleave(setup.rounds, [&](Stage& stage) {
      auto checkpoints = std::async(std::launch::async, TakeCheckpoints, std::cref(stage.cluster()),
                                    3, milliseconds(1900));
      const PgbenchRun run =
          RunPgbench(stage.cluster(), "",
                     {"-l", "-c", "16", "-T", "7", "-R", std::to_string(rate), "-L", "5"});
      const CheckpointTimes times = checkpoints.get();
      const std::array values = {static_cast<double>(run.skipped), Deviation(run.latencies_ms),
                                 Median(times.sync_ms), Median(times.whole_ms)};
      for (size_t i = 0; i < values.size(); ++i)
        results.Add(metric(rate, i), stage.name(), values[i]);
    });
  }
  results.AtMost("clogfs / native, a whole light checkpoint",
                 RateRatio(results, metric(kRates.front(), 3)), 1);
  for (size_t i = 0; i < 3; ++i) {
    const std::string name = metric(kRates.back(), i);
    results.AtMost(name + ", against native", results.MedianOf(name, "clogfs"),
                   results.MedianOf(name, "native"));
  }
  return results;
}

Results ManyClients(const BenchSetup& setup) {
  // From 9.6 on, pgbench has another way to draw a number.
  const char* draw =
      setup.postgres.version < kPostgres96 ? "\\setrandom {} 1 {}\n" : "\\set {} random(1, {})\n";
  std::string script;
  for (const auto& [name, most] : {std::pair("aid", 400'000), {"tid", 40}, {"bid", 4}}) {
    script += fmt::format(fmt::runtime(draw), name, most);
  }
  script +=
      "begin;\n"
      "update pgbench_accounts set abalance = abalance + 1 where aid = :aid;\n"
      "update pgbench_tellers set tbalance = tbalance + 1 where tid = :tid;\n"
      "update pgbench_branches set bbalance = bbalance + 1 where bid = :bid;\n"
      "commit;\n";
  Results results("updates", On(setup, "three UPDATEs a transaction; 5 ms flush"));
  Servers servers(setup, {}, 4, {kSlowFlush});
  for (const int clients : {16, 64, 256}) {
    const std::string metric = fmt::format("{} clients, {}", clients, kRate);
    servers->Interleave(setup.rounds, [&](Stage& stage) {
      stage.cluster().Connect().Query("vacuum pgbench_branches");
      stage.cluster().Connect().Query("vacuum pgbench_tellers");
      const std::vector<std::string> options = {"-c", std::to_string(clients), "-T", "2"};
      results.Add(metric, stage.name(), RunPgbench(stage.cluster(), script, options).per_second);
    });
    results.AtLeast(fmt::format("clogfs / native, {} clients", clients), RateRatio(results, metric),
                    0.97);
  }
  return results;
}

Results FastDisk(const BenchSetup& setup) {
  Results results("tpcb", On(setup, "TPC-B, 8 clients; no flush time"));
  Servers servers(setup, {}, 4, Storage{});
  servers->Interleave(setup.rounds, [&](Stage& stage) {
    const PgbenchRun run = RunPgbench(stage.cluster(), "", {"-c", "8", "-T", "3"});
    results.Add(kRate, stage.name(), run.per_second);
  });
  results.AtLeast("clogfs / native", RateRatio(results, kRate), 0.97);
  return results;
}

Results Footprint(const BenchSetup& setup) {
  Results results("footprint", On(setup,
                                  "the daemon under a server, before and after "
                                  "512 MiB have been written to pg_xact"));
  Contender clogfs = Clogfs();
  // On the lab's small disk, the default reserve would keep part of that out of the copy.
  clogfs.mount_command.insert(clogfs.mount_command.end(), {"--reserve-mib", "64"});
  Servers servers(setup, {}, 0, Storage{}, {clogfs});
  Stage& stage = servers->all().front();
  const uint64_t worker = stage.clogfs().Count("worker_pid");
  const Path state = stage.cluster().data() / "global/pgsql_tmp.clogfs";
  results.Add("state of a new cluster, MiB", "clogfs", DiskMib(state));
  // Random bytes are the worst case, since the catalog cannot compress them.
  Bytes content(kSegmentBytes, '\0');
  for (uint32_t number = 1; number <= 2048; ++number) {
    std::ifstream("/dev/urandom").read(content.data(), kSegmentBytes);
    AppendToFile(stage.SlruFolder(Slru::kXact) / SegmentName({Slru::kXact, number}), content);
  }
  results.Add("worker's peak resident memory, MiB", "clogfs", PeakResidentMib(worker));
  results.Add("pages left unprotected", "clogfs", stage.clogfs().Count("pages_unprotected"));
  results.AtMost("memory, MiB", results.MedianOf("worker's peak resident memory, MiB", "clogfs"),
                 64);
  results.AtMost("state, MiB", results.MedianOf("state of a new cluster, MiB", "clogfs"), 48);
  return results;
}

}  // namespace clogfs::lab
