#include <fmt/core.h>

#include <numeric>
#include <thread>

#include "lab/bench/stand_in.h"
#include "lab/bench/workloads.h"

namespace clogfs::lab {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

constexpr uint32_t kManySegments = 256;

// The contenders, each with this many full segments in pg_xact.
Stages SetUp(const BenchSetup& setup, const std::vector<Contender>& contenders, uint32_t segments,
             milliseconds flush_time) {
  Cluster prepared(setup.postgres, setup.folder / "prepared");
  prepared.Initialize();
  const Path folder = prepared.data() / SlruPath(Slru::kXact, setup.postgres.version);
  remove(folder / "0000");
  for (uint32_t number = 0; number < segments; ++number) {
    const Path path = folder / SegmentName({Slru::kXact, number});
    for (PageNumber page = 0; page < kPagesPerSegment; ++page) {
      AppendToFile(path, Bytes(kPageBytes, '\x55'));
    }
    GiveToClusterUser(path);
  }
  return {contenders, prepared, setup.folder / "stages", flush_time};
}

// Calls `action` with 0, 1, 2... for this long, and returns the time that each call took.
Samples TimeFor(milliseconds duration, const std::function<void(uint64_t)>& action) {
  Samples times;
  for (const auto end = steady_clock::now() + duration; steady_clock::now() < end;) {
    times.push_back(MicrosecondsFor([&] { action(times.size()); }));
  }
  return times;
}

double Ratio(const Results& results, const std::string& metric, const std::string& over,
             const std::string& under) {
  return results.MedianOf(metric, over) / results.MedianOf(metric, under);
}

}  // namespace

Results Evictions(const BenchSetup& setup) {
  constexpr uint32_t kSegments = 8;
  constexpr uint64_t kEvictions = 1000;
  Results results("evict", "open, write, fsync, close, 1000 times in a row; 1 ms flush");
  Stages stages = SetUp(setup, {kNative, Clogfs("checkpoint"), kFsyncOff, kBindfs, kBareFuse},
                        kSegments, milliseconds(1));
  stages.Interleave(setup.rounds, [&](Stage& stage) {
    const Samples times = RunBackends(stage, 1, [&](size_t /*backend*/) {
      SlruCalls slru(stage, Slru::kXact);
      Samples each;
      for (uint64_t i = 0; i < kEvictions; ++i) {
        each.push_back(
            MicrosecondsFor([&] { slru.WritePage(i % (kSegments * kPagesPerSegment), true); }));
      }
      return each;
    })[0];
    results.Add("median, us", stage.name(), Median(times));
    results.Add("p99, us", stage.name(), Quantile(times, 0.99));
  });
  results.AtLeast("native / clogfs, median", Ratio(results, "median, us", "native", "clogfs"), 25);
  results.AtLeast("native / clogfs, p99", Ratio(results, "p99, us", "native", "clogfs"), 10);
  results.AtMost("clogfs / bare FUSE, median", Ratio(results, "median, us", "clogfs", "bare FUSE"),
                 1.6);
  return results;
}

Results CachedReads(const BenchSetup& setup) {
  Results results("read", "open, read, close of a cached page");
  Stages stages = SetUp(setup, {kNative, Clogfs(), kBindfs}, 1, milliseconds(1));
  stages.Interleave(setup.rounds, [&](Stage& stage) {
    const Samples times = RunBackends(stage, 1, [&](size_t /*backend*/) {
      SlruCalls slru(stage, Slru::kXact);
      return TimeFor(milliseconds(200), [&](uint64_t i) { slru.ReadPage(i % kPagesPerSegment); });
    })[0];
    results.Add("median, us", stage.name(), Median(times));
  });
  results.AtMost("clogfs / native", Ratio(results, "median, us", "clogfs", "native"), 1.7);
  return results;
}

Results CheckpointSync(const BenchSetup& setup) {
  Results results("checkpoint",
                  "a page written in each of 256 segments, which are then synced as 14 and later "
                  "do; 1 ms flush");
  Stages stages =
      SetUp(setup, {kNative, Clogfs("strict"), kFsyncOff, kBindfs}, kManySegments, milliseconds(1));
  stages.Interleave(setup.rounds, [&](Stage& stage) {
    const Samples times = RunBackends(stage, 1, [&](size_t /*backend*/) {
      SlruCalls slru(stage, Slru::kXact);
      const double writing = MicrosecondsFor([&] {
        for (uint32_t i = 0; i < kManySegments; ++i) slru.WritePage(i * kPagesPerSegment, false);
      });
      const double directory = MicrosecondsFor([&] { slru.FsyncDirectory(); });
      const double segments = MicrosecondsFor([&] {
        for (uint32_t i = 0; i < kManySegments; ++i) slru.FsyncSegment(i);
      });
      return Samples{writing / 1000, directory / 1000, segments / 1000};
    })[0];
    results.Add("syncing, ms", stage.name(), times[1] + times[2]);
    results.Add("of which the directory's fsync, ms", stage.name(), times[1]);
    results.Add("writing and syncing, ms", stage.name(), times[0] + times[1] + times[2]);
  });
  results.AtLeast("native / clogfs, syncing", Ratio(results, "syncing, ms", "native", "clogfs"), 6);
  return results;
}

Results PacedWriteback(const BenchSetup& setup) {
  constexpr std::chrono::seconds kFillingTime(30);
  constexpr milliseconds kTurn(700);
  constexpr uint64_t kPages = kManySegments * kPagesPerSegment;
  Results results("pacer",
                  "one barrier after 256 segments were filled over 30 s; 1 ms flush. By default, "
                  "clogfs also runs barriers of its own meanwhile; with 256 MiB of log and cache "
                  "it does not");
  std::vector<Contender> contenders;
  for (const char* name : {"paced", "unpaced", "paced 256", "unpaced 256"}) {
    std::vector<std::string> command = {OwnProgram(), "altered-mount", "--mode", "checkpoint"};
    if (name[0] == 'u') command.emplace_back("--no-pacer");
    if (std::string_view(name).ends_with("256")) {
      command.insert(command.end(), {"--cache-mib", "256", "--log-mib", "256"});
    }
    contenders.push_back({name, Contender::Kind::kClogfs, command});
  }
  for (uint64_t round = 0; round < std::min<uint64_t>(setup.rounds, 3); ++round) {
    remove_all(setup.folder);
    Stages stages = SetUp(setup, contenders, 0, milliseconds(1));
    // Filling is light work, so they all do it at once, and finish one after another.
    std::list<Process> fillers;
    for (Stage& stage : stages.all()) {
      fillers.emplace_back([&, start = steady_clock::now() + kTurn * fillers.size()] {
        const Samples time = RunBackends(stage, 1, [&](size_t /*backend*/) {
          SlruCalls slru(stage, Slru::kXact);
          for (uint64_t page = 0; page < kPages; ++page) {
            std::this_thread::sleep_until(start + milliseconds(kFillingTime) * page / kPages);
            slru.WritePage(page, true);
          }
          return Samples{MicrosecondsFor([&] { slru.FsyncDirectory(); })};
        })[0];
        AppendToFile(stage.folder() / "barrier-us", std::to_string(time[0]));
      });
    }
    for (Process& filler : fillers) filler.Wait();
    for (Stage& stage : stages.all()) {
      results.Add("barrier, ms", stage.name(),
                  std::stod(ReadFile(stage.folder() / "barrier-us")) / 1000);
    }
  }
  results.AtLeast("unpaced / paced", Ratio(results, "barrier, ms", "unpaced", "paced"), 2);
  results.AtLeast("unpaced / paced, 256 MiB",
                  Ratio(results, "barrier, ms", "unpaced 256", "paced 256"), 2);
  return results;
}

Results EvictionsDuringBarrier(const BenchSetup& setup) {
  constexpr milliseconds kFlushTime(100);
  Results results("blocking",
                  "the slowest eviction while another process fsyncs pg_xact or a segment in it; "
                  "100 ms flush");
  struct Case {
    const char* metric;
    bool syncs_directory;
    Slru slru;
    uint64_t page;
  };
  constexpr std::array<Case, 4> kCases = {{
      {"directory synced, other directory, ms", true, Slru::kCommitTs, 0},
      {"directory synced, inside it, ms", true, Slru::kXact, kPagesPerSegment},
      {"segment synced, other segment, ms", false, Slru::kXact, kPagesPerSegment},
      {"segment synced, that segment, ms", false, Slru::kXact, 0},
  }};
  Stages stages = SetUp(setup, {Clogfs("checkpoint")}, 2, kFlushTime);
  stages.Interleave(setup.rounds, [&](Stage& stage) {
    for (const Case& kind : kCases) {
      const std::vector<Samples> times = RunBackends(stage, 2, [&](size_t backend) {
        SlruCalls slru(stage, backend == 0 ? Slru::kXact : kind.slru);
        slru.WritePage(backend == 0 ? 1 : kind.page, false);
        if (backend == 1) {
          Samples each;
          TimeFor(3 * kFlushTime, [&](uint64_t /*i*/) {
            each.push_back(MicrosecondsFor([&] { slru.WritePage(kind.page, true); }));
            std::this_thread::sleep_for(milliseconds(2));
          });
          return each;
        }
        std::this_thread::sleep_for(milliseconds(20));
        return Samples{MicrosecondsFor([&] {
          // A grandchild of the postmaster is no part of the server, so its fsync is a barrier.
          Process([&] {
            kind.syncs_directory ? slru.FsyncDirectory() : slru.FsyncSegment(0);
          }).Wait();
        })};
      });
      results.Add("the barrier itself, ms", stage.name(), times[0].at(0) / 1000);
      results.Add(kind.metric, stage.name(), Quantile(times[1], 1) / 1000);
    }
  });
  results.AtMost("slowest eviction in another directory, ms",
                 results.MedianOf(kCases[0].metric, "clogfs"), kFlushTime.count() / 10.0);
  return results;
}

Results ConcurrentFsyncs(const BenchSetup& setup) {
  constexpr std::array<size_t, 6> kCallers = {1, 4, 16, 64, 128, 256};
  const auto metric = [](size_t callers) { return fmt::format("{} callers, fsyncs/s", callers); };
  Results results("group", "processes that each write and fsync their own segment; 1 ms flush");
  Stages stages =
      SetUp(setup, {kNative, Clogfs("strict"), kBindfs}, kManySegments, milliseconds(1));
  stages.Interleave(setup.rounds, [&](Stage& stage) {
    for (const size_t callers : kCallers) {
      double rate = 0;
      for (const Samples& times : RunBackends(stage, callers, [&](size_t backend) {
             SlruCalls slru(stage, Slru::kXact);
             return TimeFor(milliseconds(700), [&](uint64_t /*i*/) {
               slru.WritePage(backend * kPagesPerSegment, true);
             });
           })) {
        rate += 1e6 * static_cast<double>(times.size()) / std::reduce(times.begin(), times.end());
      }
      results.Add(metric(callers), stage.name(), rate);
    }
  });
  double peak = 0;
  double lowest_share = 1;
  for (const size_t callers : kCallers) {
    const double rate = results.MedianOf(metric(callers), "clogfs");
    peak = std::max(peak, rate);
    lowest_share = std::min(lowest_share, rate / peak);
  }
  results.AtLeast("64 callers / 1 caller",
                  results.MedianOf(metric(64), "clogfs") / results.MedianOf(metric(1), "clogfs"),
                  8);
  results.AtLeast("lowest share of the peak so far", lowest_share, 0.9);
  return results;
}

}  // namespace clogfs::lab
