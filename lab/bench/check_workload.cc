#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "clogengine/base/problem.h"
#include "lab/bench/workloads.h"
#include "lab/clogfs_program.h"
#include "lab/rig.h"
#include "lab/stand_in.h"

namespace clogfs::lab {
namespace {

// All that pg_xact can hold: 2^31 transactions.
constexpr uint32_t kCheckedSegments = 2048;
constexpr std::chrono::minutes kLongestScrub(5);

// Fills pg_xact, and returns the command that reads it all.
Launch FillXact(const Cluster& cluster) {
  Launch cat{{"cat"}};
  cat.directory = cluster.data() / SlruPath(Slru::kXact, cluster.postgres().version);
  remove(cat.directory / "0000");
  for (uint32_t number = 0; number < kCheckedSegments; ++number) {
    cat.command.push_back(SegmentName({Slru::kXact, number}));
    AppendToFile(cat.directory / cat.command.back(), Bytes(kSegmentBytes, '\x55'));
    GiveToClusterUser(cat.directory / cat.command.back());
  }
  return cat;
}

double MillisecondsFor(const Launch& launch) {
  const Descriptor nowhere(Checked(open("/dev/null", O_WRONLY | O_CLOEXEC), "open /dev/null"));
  return MicrosecondsFor([&] {
           if (Process(launch, nowhere.get(), STDERR_FILENO).Wait() == 0) return;
           throw Problem(launch.command[0] + " failed");
         }) /
         1000;
}

// A check that compared no checksums would be quick, and prove nothing.
void RequireFullVerification(Launch check) {
  check.command.insert(check.command.end(), {"--format", "json"});
  const nlohmann::json report = nlohmann::json::parse(RunOrThrow(check));
  if (report.at("pages_verified") < kCheckedSegments * kPagesPerSegment) {
    throw Problem("the check did not compare every checksum", report.dump());
  }
}

}  // namespace

Results CheckSpeed(const BenchSetup& setup) {
  Results results("check", fmt::format("{} MiB of pg_xact, all cached; the whole of each command",
                                       kCheckedSegments * kSegmentBytes / kMiB));
  Cluster cluster(setup.postgres, setup.folder);
  cluster.Initialize();
  Launch cat = FillXact(cluster);
  const Launch check{{ClogfsBinary(), "check", "-D", cluster.data()}};
  // cat reads the native files in both cases, as check does.
  const Descriptor native(Checked(open(cat.directory.c_str(), O_PATH | O_CLOEXEC), "open pg_xact"));
  cat.directory = fmt::format("/proc/{}/fd/{}", getpid(), native.get());

  VisibleMount mount(cluster.data());
  Eventually([&] { return mount.Count("scrub_passes") > 0; }, kLongestScrub);
  for (const std::string setting : {"mounted", "unmounted"}) {
    if (setting == "unmounted") mount.Unmount();
    RequireFullVerification(check);
    const std::string metric = setting + ", ms";
    for (uint64_t turn = 0; turn < 2 * setup.rounds; ++turn) {
      const bool is_cat = (turn + turn / 2) % 2 == 0;  // Each goes first in every other round.
      results.Add(metric, is_cat ? "cat" : "clogfs", MillisecondsFor(is_cat ? cat : check));
    }
    results.AtLeast("speed of check / cat, " + setting,
                    results.MedianOf(metric, "cat") / results.MedianOf(metric, "clogfs"), 0.5);
  }
  return results;
}

}  // namespace clogfs::lab
