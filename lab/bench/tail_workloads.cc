// The slowest evictions, while the rest of a server's work goes on around them.

#include <fmt/core.h>

#include <thread>

#include "lab/bench/stage.h"
#include "lab/bench/workloads.h"

namespace clogfs::lab {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

constexpr milliseconds kTailTime(2500);

// Fills one new page after another, as commit timestamps do. A rate of 0 is flat out.
Samples EvictNewPages(SlruCalls slru, uint64_t pages_per_second) {
  const steady_clock::time_point start = steady_clock::now();
  Samples times;
  TimeFor(kTailTime, [&](uint64_t i) {
    if (pages_per_second > 0) {
      std::this_thread::sleep_until(start +
                                    std::chrono::microseconds(1'000'000) * i / pages_per_second);
    }
    times.push_back(MicrosecondsFor([&] { slru.WritePage(i, false); }));
  });
  return times;
}

// As 14 and later do.
Samples CheckpointOften(const SlruCalls& slru) {
  return TimeFor(kTailTime, [&](uint64_t /*i*/) {
    std::this_thread::sleep_for(milliseconds(400));
    slru.FsyncDirectory();
    const std::vector<uint32_t> segments = slru.ListSegments();
    if (!segments.empty()) slru.FsyncSegment(segments.back());
    RewriteControlFile();
  });
}

Samples TruncateOften(const SlruCalls& slru) {
  constexpr size_t kSegmentsKept = 8;
  return TimeFor(kTailTime, [&](uint64_t /*i*/) {
    std::this_thread::sleep_for(milliseconds(500));
    const std::vector<uint32_t> segments = slru.ListSegments();
    for (size_t i = 0; i + kSegmentsKept < segments.size(); ++i) slru.RemoveSegment(segments[i]);
  });
}

}  // namespace

Results WorstWrites(const BenchSetup& setup) {
  Results results("tail",
                  "evictions as 14 and later make them, through checkpoints, truncations, the "
                  "catalog's flushes and a scrub; 5 ms flush");
  std::vector<Contender> contenders = {kNative};
  for (const char* mode : {"checkpoint", "strict"}) {
    Contender& contender = contenders.emplace_back(Clogfs(mode));
    contender.name = mode;
    contender.mount_command.insert(contender.mount_command.end(), {"--trash-mib", "16"});
  }
  Stages stages =
      StagesWithSegments(setup.postgres, setup.folder, contenders, 128, milliseconds(5));
  for (const uint64_t rate : {2000, 0}) {
    const std::string pace = rate > 0 ? fmt::format("{}/s: ", rate) : "flat out: ";
    stages.Interleave(setup.rounds, [&](Stage& stage) {
      stage.RunBackends(1, [&](size_t /*backend*/) {
        const SlruCalls slru = stage.Calls(Slru::kCommitTs);
        for (const uint32_t segment : slru.ListSegments()) slru.RemoveSegment(segment);
        slru.FsyncDirectory();
        return Samples();
      });
      // Each mount scrubs, which takes 2 seconds here.
      if (stage.name() != kNative.name) stage.Remount();
      const Samples times = stage.RunBackends(3, [&](size_t backend) {
        const SlruCalls slru = stage.Calls(Slru::kCommitTs);
        if (backend == 0) return EvictNewPages(slru, rate);
        return backend == 1 ? CheckpointOften(slru) : TruncateOften(slru);
      })[0];
      results.Add(pace + "worst, ms", stage.name(), Quantile(times, 1) / 1000);
      results.Add(pace + "p99.9, ms", stage.name(), Quantile(times, 0.999) / 1000);
      results.Add(pace + "evictions/s", stage.name(),
                  1000 * static_cast<double>(times.size()) / kTailTime.count());
    });
  }
  results.AtMost("worst write at 2000/s in checkpoint mode, ms",
                 results.MedianOf("2000/s: worst, ms", "checkpoint"), 2);
  return results;
}

Results EvictionsDuringBarrier(const BenchSetup& setup) {
  constexpr milliseconds kFlushTime(100);
  Results results("blocking",
                  "the slowest eviction while another process fsyncs pg_xact or a segment in it; "
                  "100 ms flush");
  struct Case {
    const char* metric;
    bool by_server;
    bool syncs_directory;
    Slru slru;
    uint64_t page;
  };
  constexpr std::array<Case, 5> kCases = {{
      {"the server syncs the directory: inside, ms", true, true, Slru::kXact, kPagesPerSegment},
      {"a tool does: inside, ms", false, true, Slru::kXact, kPagesPerSegment},
      {"a tool does: in another directory, ms", false, true, Slru::kCommitTs, 0},
      {"a tool syncs a segment: another one, ms", false, false, Slru::kXact, kPagesPerSegment},
      {"a tool syncs a segment: that one, ms", false, false, Slru::kXact, 0},
  }};
  Stages stages =
      StagesWithSegments(setup.postgres, setup.folder, {Clogfs("checkpoint")}, 2, kFlushTime);
  stages.Interleave(setup.rounds, [&](Stage& stage) {
    for (const Case& kind : kCases) {
      const std::vector<Samples> times = stage.RunBackends(2, [&](size_t backend) {
        SlruCalls slru = stage.Calls(backend == 0 ? Slru::kXact : kind.slru);
        // The daemon follows each start with a sync of its own.
        std::this_thread::sleep_for(5 * kFlushTime);
        slru.WritePage(backend == 0 ? 1 : kind.page, false);
        if (backend == 1) {
          Samples each;
          TimeFor(4 * kFlushTime, [&](uint64_t /*i*/) {
            each.push_back(MicrosecondsFor([&] { slru.WritePage(kind.page, true); }));
            std::this_thread::sleep_for(milliseconds(2));
          });
          return each;
        }
        std::this_thread::sleep_for(kFlushTime / 2);
        const auto sync = [&] {
          kind.syncs_directory ? slru.FsyncDirectory() : slru.FsyncSegment(0);
        };
        // A grandchild of the postmaster is no part of the server.
        return Samples{
            MicrosecondsFor([&] { kind.by_server ? sync() : void(Process(sync).Wait()); })};
      });
      results.Add("the barrier itself, ms", stage.name(), times[0].at(0) / 1000);
      results.Add(kind.metric, stage.name(), Quantile(times[1], 1) / 1000);
    }
  });
  results.AtMost("slowest eviction in a checkpoint, ms",
                 results.MedianOf(kCases[0].metric, "clogfs"), kFlushTime.count() / 4.0);
  return results;
}

}  // namespace clogfs::lab
