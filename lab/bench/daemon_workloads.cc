// What the daemon costs a server at the extremes: in a huge transaction, after a crash, and idle.

#include <set>
#include <thread>

#include "lab/bench/servers.h"
#include "lab/usage.h"

namespace clogfs::lab {
namespace {

// They take an XID each, and write no row.
void BeginSubtransactions(Connection& session, uint64_t count) {
  session.set_patience(std::chrono::minutes(10));
  session.Query(fmt::format(
      "begin; do $$ begin for i in 1..{} loop begin perform pg_logical_emit_message(true, '', ''); "
      "exception when division_by_zero then null; end; end loop; end $$",
      count));
}

// With `of_all`, clogfs dies too, and is mounted again within that time.
double StartAfterAKill(Stage& stage, bool of_all) {
  stage.cluster().Kill();
  of_all &= stage.name() != kNative.name;
  if (of_all) stage.clogfs().KillDaemon();
  return MicrosecondsFor([&] {
           if (of_all) stage.Remount();
           stage.cluster().Start();
         }) /
         1000;
}

}  // namespace

Results HugeCommit(const BenchSetup& setup) {
  constexpr uint64_t kMillion = 1'000'000;
  Results results(
      "subxacts",
      On(setup, "subtransactions that span a checkpoint, and starts after a kill; no flush time"));
  Servers servers(setup, {}, 0, Storage{}, {kNative, Clogfs()});
  const auto commit = [&](Stage& stage, uint64_t millions) {
    Connection session = stage.cluster().Connect();
    BeginSubtransactions(session, millions * kMillion);
    stage.cluster().Connect().Query("checkpoint");
    results.Add(fmt::format("commit of {} million, ms", millions), stage.name(),
                MicrosecondsFor([&] { session.Query("commit"); }) / 1000);
  };
  std::set<std::string> starts;
  servers->Interleave(setup.rounds, [&](Stage& stage) {
    for (const bool is_huge : {false, true}) {
      for (const bool of_all : {false, true}) {
        is_huge ? commit(stage, 1)
                : static_cast<void>(stage.cluster().Connect().Query("select txid_current()"));
        const std::string metric =
            fmt::format("start after {}{}, ms", is_huge ? "that" : "a plain crash",
                        of_all ? ", with a mount" : "");
        results.Add(*starts.insert(metric).first, stage.name(), StartAfterAKill(stage, of_all));
      }
    }
  });
  results.AtMost("commit, clogfs / native",
                 results.Ratio("commit of 1 million, ms", "clogfs", "native"), 3);
  for (const std::string& start : starts) {
    const double native = results.MedianOf(start, "native");
    results.AtMost(start, results.MedianOf(start, "clogfs"), std::max(1.2 * native, native + 200));
  }
  Stage& stage = servers->all().back();
  for (const uint64_t millions : {5, 17}) {
    commit(stage, millions);
    StartAfterAKill(stage, false);
    results.AtMost(fmt::format("the worker's peak memory with {} million, MiB", millions),
                   PeakResidentMib(static_cast<pid_t>(stage.clogfs().Count("worker_pid"))), 64);
  }
  return results;
}

Results IdleClusters(const BenchSetup& setup) {
  constexpr int kClusters = 20;
  constexpr std::chrono::seconds kSettling(25);
  constexpr std::chrono::seconds kTurn(10);
  Results results("idle", On(setup, "twenty idle clusters with default settings, in memory"));
  Cluster prepared(setup.postgres, setup.folder / "prepared");
  prepared.Initialize();
  std::list<Mount> mounts;
  std::list<Cluster> clusters;
  std::map<std::string, std::vector<pid_t>> processes;
  for (int i = 0; i < kClusters; ++i) {
    Cluster& cluster = clusters.emplace_back(setup.postgres, setup.folder / std::to_string(i));
    cluster.InitializeAsCopyOf(prepared);
    const Mount& mount = mounts.emplace_back(cluster.data());
    cluster.Start();
    cluster.Connect().Query("select txid_current(); checkpoint");
    std::ranges::copy(DaemonProcesses(mount.Status()), std::back_inserter(processes["clogfs"]));
  }
  std::this_thread::sleep_for(kSettling);
  for (const Cluster& cluster : clusters) {
    std::vector<pid_t>& all = processes["PostgreSQL"];
    all.push_back(cluster.Pid());
    for (const pid_t child : ChildrenOf(cluster.Pid())) {
      if (ReadFile(fmt::format("/proc/{}/cmdline", child)).find("autovacuum worker") ==
          std::string::npos)
        all.push_back(child);
    }
  }
  for (uint64_t round = 0; round < std::min<uint64_t>(setup.rounds, 3); ++round) {
    std::map<std::string, double> before;
    for (const auto& [name, all] : processes) before[name] = CpuSeconds(all);
    std::this_thread::sleep_for(kTurn);
    for (const auto& [name, all] : processes) {
      results.Add("% of a core", name, 100 * (CpuSeconds(all) - before[name]) / kTurn.count());
      double threads = 0;
      for (const pid_t process : all) threads += ThreadCount(process);
      results.Add("threads", name, threads);
    }
  }
  results.AtMost("% of a core", results.MedianOf("% of a core", "clogfs"), 0.7);
  results.AtMost("threads", results.MedianOf("threads", "clogfs"), 300);
  for (Cluster& cluster : clusters) cluster.Stop();
  return results;
}

}  // namespace clogfs::lab
