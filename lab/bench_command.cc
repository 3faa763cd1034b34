#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <fstream>

#include "lab/bench/workloads.h"
#include "lab/commands.h"
#include "lab/disk/lab_disk.h"

namespace clogfs::lab {
namespace {

// Which of the given servers a workload runs on. "Stalling" is 13 or older.
enum class Wants { kNewest, kOldestStalling, kNewestStalling, kOldestAndNewest };

struct Benchmark {
  const char* name;
  Results (*run)(const BenchSetup&);
  Wants wants = Wants::kNewest;
  bool by_default = true;
  bool on_one_cpu_too = false;  // Where waking an idle one would swamp the figures.
};

constexpr std::array<Benchmark, 21> kWorkloads = {{
    {.name = "evict", .run = Evictions, .on_one_cpu_too = true},
    {.name = "read", .run = CachedReads, .on_one_cpu_too = true},
    {.name = "checkpoint", .run = CheckpointSync, .on_one_cpu_too = true},
    {"pacer", PacedWriteback},
    {"blocking", EvictionsDuringBarrier},
    {.name = "group", .run = ConcurrentFsyncs, .on_one_cpu_too = true},
    {"tail", WorstWrites},
    {"check", CheckSpeed},
    {"stall", XidStall, Wants::kOldestStalling},
    {"commit-ts", CommitTimestamps, Wants::kNewestStalling},
    {"rate", FixedRate, Wants::kNewestStalling},
    {"wal", WalOnTheDisk, Wants::kNewestStalling},
    {"updates", ManyClients, Wants::kOldestAndNewest},
    {"tpcb", FastDisk},
    {"footprint", Footprint},
    {"subxacts", HugeCommit},
    {"idle", IdleClusters},
    {"crash", CrashTester},
    {"growth", OfflineGrowth, Wants::kNewest, false},
    {"rescue", RescueSpeed, Wants::kNewest, false},
    {"scale", Scale, Wants::kNewest, false},
}};

// `servers` is sorted by version.
std::vector<Installation> Choose(std::vector<Installation> servers, Wants wants) {
  if (wants == Wants::kOldestStalling || wants == Wants::kNewestStalling) {
    std::erase_if(servers, [](const Installation& one) { return one.version >= kPostgres14; });
  }
  if (servers.size() <= 1) return servers;
  if (wants == Wants::kOldestAndNewest) return {servers.front(), servers.back()};
  return {wants == Wants::kOldestStalling ? servers.front() : servers.back()};
}

// Holds for the processes that `work` starts, too.
Results OnOneCpu(const std::function<Results()>& work) {
  cpu_set_t all;
  cpu_set_t one;
  Checked(sched_getaffinity(0, sizeof all, &all), "find the CPUs");
  CPU_ZERO(&one);
  CPU_SET(Checked(sched_getcpu(), "find the CPU"), &one);
  Checked(sched_setaffinity(0, sizeof one, &one), "keep to one CPU");
  Results results = work();
  Checked(sched_setaffinity(0, sizeof all, &all), "use all the CPUs");
  results.NoteOneCpu();
  return results;
}

void Replace(const Path& path, const std::string& content) {
  if (!(std::ofstream(path) << content << std::flush)) ThrowErrno(errno, "write", path.native());
}

class BenchCommand final : public Command {
 public:
  Description Describe() override {
    return {
        "bench", "Measure clogfs beside native PostgreSQL, on a disk with a slow flush",
        "  sudo clogfs-lab bench --only evict --only checkpoint\n"
        "  sudo clogfs-lab bench --bindir /opt/pg13/bin --bindir /opt/pg18/bin --json out.json"};
  }

  void AddOptions(CLI::App& app) override {
    app.add_option("--bindir", bindirs_,
                   "A folder that holds postgres; may be repeated (default: search for one)")
        ->type_name("DIR")
        ->allow_extra_args(false);
    app.add_option("--only", only_, "Run just this; may be repeated. One of " + Names())
        ->type_name("NAME")
        ->allow_extra_args(false);
    AddNumber(app, "--rounds", rounds_, 1, 1000, "Turns for each contender (default: 5)");
    AddNumber(app, "--xact-mib", xact_mib_, 5, 512,
              "The size of pg_xact in scale, which runs only when named (default: 512)");
    AddNumber(app, "--commit-ts-mib", commit_ts_mib_, 5, 20'000,
              "The size of pg_commit_ts in scale (default: 8 times pg_xact's)");
    app.add_option("--json", json_, "Write the results there too")->type_name("FILE");
    app.add_option("--timeline", timeline_, "Write commit-ts's latency over time there")
        ->type_name("FILE");
  }

  ExitCode Run(Console console) override {
    for (const std::string& name : only_) {
      if (std::any_of(kWorkloads.begin(), kWorkloads.end(),
                      [&](const Benchmark& workload) { return workload.name == name; })) {
        continue;
      }
      throw Problem(fmt::format("there is no workload \"{}\"", name), "",
                    "Choose from " + Names() + ".", Problem::Kind::kUsage);
    }
    RequireRootAndFuse();
    RequireLoopDevices();
    RequireMkfs("ext4");
    if (bindirs_.empty()) bindirs_.emplace_back();
    for (const std::string& bindir : bindirs_) servers_.push_back(Installation::Find(bindir));
    std::sort(servers_.begin(), servers_.end(),
              [](const Installation& a, const Installation& b) { return a.version < b.version; });
    for (const std::string& output : {json_, timeline_}) {
      if (!output.empty()) Replace(output, "");
    }
    return RunSandboxed(console, [&](const Path& scratch) {
      RunWorkloads(scratch / "bench", console.out);
      return ExitCode::kDone;
    });
  }

 private:
  static std::string Names() {
    std::vector<const char*> names;
    for (const Benchmark& workload : kWorkloads) names.push_back(workload.name);
    return fmt::format("{}", fmt::join(names, ", "));
  }

  void RunWorkloads(const Path& folder, std::ostream& out) const {
    out << fmt::format("Medians of {} interleaved rounds, each with its range.\n\n", rounds_)
        << std::flush;
    std::vector<Results> all;
    for (const Benchmark& workload : kWorkloads) {
      const bool named = std::count(only_.begin(), only_.end(), workload.name) > 0;
      if (only_.empty() ? !workload.by_default : !named) continue;
      const std::vector<Installation> chosen = Choose(servers_, workload.wants);
      if (chosen.empty()) {
        out << workload.name << ": not run. It needs PostgreSQL 13 or older; see --bindir.\n\n";
      }
      for (const Installation& postgres : chosen) {
        BenchSetup setup{postgres,  folder,    rounds_,
                         timeline_, xact_mib_, commit_ts_mib_ > 0 ? commit_ts_mib_ : 8 * xact_mib_};
        const auto report = [&](Results results) {
          remove_all(folder);
          out << results.Table() << results.Targets() << std::endl;
          all.push_back(std::move(results));
        };
        report(workload.run(setup));
        setup.one_cpu = true;
        if (workload.on_one_cpu_too) report(OnOneCpu([&] { return workload.run(setup); }));
      }
      if (!json_.empty()) Replace(json_, JsonOf(all));
    }
  }

  std::vector<std::string> bindirs_;
  std::vector<std::string> only_;
  uint64_t rounds_ = 5;
  uint64_t xact_mib_ = 512;
  uint64_t commit_ts_mib_ = 0;
  std::string json_;
  std::string timeline_;
  std::vector<Installation> servers_;
};

}  // namespace

std::unique_ptr<Command> MakeBenchCommand() { return std::make_unique<BenchCommand>(); }

}  // namespace clogfs::lab
