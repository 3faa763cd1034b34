#include <fmt/core.h>

#include <numeric>
#include <thread>

#include "iosched/linux_disk.h"
#include "lab/bench/stage.h"
#include "lab/bench/workloads.h"

namespace clogfs::lab {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

constexpr uint32_t kManySegments = 256;

}  // namespace

Results Evictions(const BenchSetup& setup) {
  constexpr uint32_t kSegments = 8;
  constexpr uint64_t kEvictions = 1000;
  Results results("evict", "open, write, fsync, close, 1000 times in a row; 1 ms flush");
  std::vector<Contender> contenders = {kNative, Clogfs("checkpoint"), kFsyncOff};
  if (!setup.brief) contenders.insert(contenders.end(), {kBindfs, kBareFuse, kBareWithLog});
  Stages stages =
      StagesWithSegments(setup.postgres, setup.folder, contenders, kSegments, milliseconds(1));
  stages.Interleave(setup.rounds, [&](Stage& stage) {
    const Samples times = stage.RunBackends(1, [&](size_t /*backend*/) {
      SlruCalls slru = stage.Calls(Slru::kXact);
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
  results.AtLeast("native / clogfs, median", results.Ratio("median, us", "native", "clogfs"), 25);
  results.AtLeast("native / clogfs, p99", results.Ratio("p99, us", "native", "clogfs"), 10);
  if (setup.brief) return results;
  results.AtMost("clogfs / bare FUSE, median", results.Ratio("median, us", "clogfs", "bare FUSE"),
                 1.2);
  return results;
}

Results CachedReads(const BenchSetup& setup) {
  Results results("read", "open, read, close of a cached page");
  Stages stages = StagesWithSegments(setup.postgres, setup.folder, {kNative, Clogfs(), kBindfs}, 1,
                                     milliseconds(1));
  stages.Interleave(setup.rounds, [&](Stage& stage) {
    const Samples times = stage.RunBackends(1, [&](size_t /*backend*/) {
      SlruCalls slru = stage.Calls(Slru::kXact);
      return TimeFor(milliseconds(200), [&](uint64_t i) { slru.ReadPage(i % kPagesPerSegment); });
    })[0];
    results.Add("median, us", stage.name(), Median(times));
  });
  results.AtMost("clogfs / native", results.Ratio("median, us", "clogfs", "native"), 1.3);
  return results;
}

Results CheckpointSync(const BenchSetup& setup) {
  Results results("checkpoint",
                  "a page written in each of 256 segments, which are then synced as 14 and later "
                  "do; 1 ms flush");
  Stages stages = StagesWithSegments(setup.postgres, setup.folder,
                                     {kNative, Clogfs("strict"), kFsyncOff, kBindfs}, kManySegments,
                                     milliseconds(1));
  stages.Interleave(setup.rounds, [&](Stage& stage) {
    const Samples times = stage.RunBackends(1, [&](size_t /*backend*/) {
      SlruCalls slru = stage.Calls(Slru::kXact);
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
    if (stage.fsyncs()) return;
    // No batch can be quicker than this.
    const auto data = OpenLinuxDirectory(stage.cluster().data());
    results.Add("one syncfs of those pages, ms", "native",
                MicrosecondsFor([&] { data->SyncFilesystem(); }) / 1000);
  });
  results.AtLeast("native / clogfs, syncing", results.Ratio("syncing, ms", "native", "clogfs"), 8);
  results.AtLeast("native / clogfs, writing and syncing",
                  results.Ratio("writing and syncing, ms", "native", "clogfs"), 6);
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
    std::vector<std::string> command = {OwnProgram(), "altered-mount", "--visible", "--mode",
                                        "checkpoint"};
    if (name[0] == 'u') command.emplace_back("--no-pacer");
    if (std::string_view(name).ends_with("256")) {
      command.insert(command.end(), {"--cache-mib", "256", "--log-mib", "256"});
    }
    contenders.push_back({name, Contender::Kind::kClogfs, command});
  }
  for (uint64_t round = 0; round < std::min<uint64_t>(setup.rounds, 3); ++round) {
    remove_all(setup.folder);
    Stages stages =
        StagesWithSegments(setup.postgres, setup.folder, contenders, 1, milliseconds(1));
    // Filling is light work, so they all do it at once, and finish one after another.
    std::list<Process> fillers;
    for (Stage& stage : stages.all()) {
      fillers.emplace_back([&, start = steady_clock::now() + kTurn * fillers.size()] {
        const Samples time = stage.RunBackends(1, [&](size_t /*backend*/) {
          SlruCalls slru = stage.Calls(Slru::kXact);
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
  results.AtLeast("unpaced / paced", results.Ratio("barrier, ms", "unpaced", "paced"), 2);
  results.AtLeast("unpaced / paced, 256 MiB",
                  results.Ratio("barrier, ms", "unpaced 256", "paced 256"), 2);
  return results;
}

Results ConcurrentFsyncs(const BenchSetup& setup) {
  constexpr std::array<size_t, 5> kCallers = {1, 4, 16, 64, 256};
  const auto metric = [](size_t callers) { return fmt::format("{} callers, fsyncs/s", callers); };
  Results results("group", "processes that each write and fsync their own segment; 1 ms flush");
  Stages stages =
      StagesWithSegments(setup.postgres, setup.folder, {kNative, Clogfs("strict"), kBindfs},
                         kManySegments, milliseconds(1));
  stages.Interleave(setup.rounds, [&](Stage& stage) {
    for (const size_t callers : kCallers) {
      double rate = 0;
      for (const Samples& times : stage.RunBackends(callers, [&](size_t backend) {
             SlruCalls slru = stage.Calls(Slru::kXact);
             return TimeFor(milliseconds(700), [&](uint64_t /*i*/) {
               slru.WritePage(backend * kPagesPerSegment, true);
             });
           })) {
        rate += 1e6 * static_cast<double>(times.size()) / std::reduce(times.begin(), times.end());
      }
      results.Add(metric(callers), stage.name(), rate);
    }
    const Samples times = stage.RunBackends(1, [&](size_t /*backend*/) {
      SlruCalls slru = stage.Calls(Slru::kXact);
      return TimeFor(milliseconds(300), [&](uint64_t /*i*/) {
        slru.WritePage(0, false);
        slru.FsyncSegment(0);
        slru.FsyncDirectory();
      });
    })[0];
    results.Add("1 caller that syncs the directory too, rounds/s", stage.name(),
                1e6 * static_cast<double>(times.size()) / std::reduce(times.begin(), times.end()));
  });
  double peak = 0;
  double lowest_share = 1;
  for (const size_t callers : kCallers) {
    const double rate = results.MedianOf(metric(callers), "clogfs");
    peak = std::max(peak, rate);
    lowest_share = std::min(lowest_share, rate / peak);
  }
  for (const size_t callers : kCallers) {
    results.AtLeast(fmt::format("clogfs / native, {} callers", callers),
                    results.Ratio(metric(callers), "clogfs", "native"), callers < 16 ? 0.9 : 1.0);
  }
  results.AtLeast("lowest share of the peak so far", lowest_share, 0.9);
  return results;
}

}  // namespace clogfs::lab
