#include <fmt/core.h>

#include <thread>

#include "clogengine/base/problem.h"
#include "clogengine/state/state_folder.h"
#include "lab/bench/large_slrus.h"
#include "lab/bench/workloads.h"
#include "lab/clogfs_program.h"
#include "lab/rig.h"
#include "lab/stand_in.h"
#include "lab/usage.h"

namespace clogfs::lab {
namespace {

constexpr const char* kFull = "full";
constexpr const char* kTenth = "a tenth";
constexpr int kOpenFileLimit = 1024;
constexpr std::chrono::minutes kLongestPass(30);

// The limit is both the soft and the hard one.
std::vector<std::string> Limited(const std::string& command) {
  return {"prlimit", fmt::format("--nofile={}", kOpenFileLimit), ClogfsBinary(), command};
}

// With no server, only visible mounts adopt and scrub.
std::vector<std::string> LimitedMount() {
  std::vector<std::string> command = Limited("mount");
  command.emplace_back("--visible");
  return command;
}

// Counts a process's descriptors every few milliseconds.
class DescriptorWatch {
 public:
  explicit DescriptorWatch(pid_t process)
      : thread_([this, process](const std::stop_token& stop) {
          try {
            for (; !stop.stop_requested();
                 std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
              peak_ = std::max(peak_.load(), DescriptorCount(process));
            }
          } catch (const std::system_error&) {
            // The process has gone, which its status will show.
          }
        }) {}

  double peak() const { return peak_; }

 private:
  std::atomic<double> peak_ = 0;
  std::jthread thread_;
};

// A cluster of one size. Each step adds what it measures to the results.
class SizedCluster {
 public:
  SizedCluster(std::string name, uint32_t divisor, const BenchSetup& setup, Results& results)
      : name_(std::move(name)), cluster_(setup.postgres, setup.folder / name_), results_(results) {
    cluster_.Initialize();
    const auto segments = [&](uint64_t mib) { return mib * kMiB / kSegmentBytes / divisor; };
    pages_ = WriteLargeSlrus(cluster_, segments(setup.xact_mib), segments(setup.commit_ts_mib));
  }

  double Mib() const { return static_cast<double>(pages_) * kPageBytes / kMiB; }

  void TimeFirstMount() {
    Time("first mount, ms", LimitedMount());
    RunOn(Limited("unmount"));
    remove_all(State());
  }

  void TimeLaterMount() {
    Time("later mount, ms", LimitedMount());
    Time("status, ms", Limited("status"));
    RunOn(Limited("unmount"));
  }

  // Mounts, and stays mounted. The scrubber's first pass fills the catalog if that is empty.
  void TimePass(const std::string& activity, uint64_t adoptions) {
    mount_.emplace(cluster_.data(), std::vector<std::string>{"--scrub-mib-per-second", "4096"},
                   LimitedMount());
    // Asking takes the worker through every segment, so the pauses grow with the wait.
    const auto passed = [this, start = std::chrono::steady_clock::now()] {
      std::this_thread::sleep_for((std::chrono::steady_clock::now() - start) / 20);
      return mount_->Count("scrub_passes") > 0;
    };
    Watch(activity, [&] {
      results_.Add(activity + ", ms", name_,
                   MicrosecondsFor([&] { Eventually(passed, kLongestPass); }) / 1000);
    });
    const nlohmann::json status = mount_->Status();
    if (status.at("pages_unprotected") != 0 || status.at("scrub_passes") == 0 ||
        status.at("adoptions") != adoptions || status.at("worker_restarts") != 0) {
      throw Problem(activity + " did not go as it should", mount_->StatusText());
    }
  }

  void TimeMountedCheck() {
    Watch("checking", [&] { TimeCheck("check, mounted, ms"); });
  }

  void TimeCheck(const std::string& metric) {
    std::vector<std::string> check = Limited("check");
    check.insert(check.end(), {"--format", "json"});
    const nlohmann::json report = nlohmann::json::parse(Time(metric, check));
    if (report.at("pages_verified") < pages_) {
      throw Problem("the check did not compare every checksum", report.dump());
    }
  }

  void Unmount() {
    if (!mount_) return;
    mount_->Unmount();
    mount_.reset();
  }

  void MeasureState() {
    results_.Add("state, MiB", name_, DiskMib(State()));
    results_.Add("catalog, % of the SLRUs", name_,
                 100 * DiskMib(cluster_.data() / "global" / PathOf(StatePart::kCatalog)) / Mib());
  }

 private:
  Path State() const { return cluster_.data() / "global" / kStateFolder; }

  std::string RunOn(std::vector<std::string> command) const {
    command.insert(command.end(), {"-D", cluster_.data()});
    return RunOrThrow({command});
  }

  std::string Time(const std::string& metric, const std::vector<std::string>& command) {
    std::string output;
    results_.Add(metric, name_, MicrosecondsFor([&] { output = RunOn(command); }) / 1000);
    return output;
  }

  void Watch(const std::string& activity, const std::function<void()>& action) {
    const auto worker = static_cast<pid_t>(mount_.value().Count("worker_pid"));
    const DescriptorWatch descriptors(worker);
    action();
    results_.Add("worker's peak memory, " + activity + ", MiB", name_, PeakResidentMib(worker));
    results_.Add("worker's peak descriptors, " + activity, name_, descriptors.peak());
  }

  const std::string name_;
  Cluster cluster_;
  Results& results_;
  uint64_t pages_ = 0;
  std::optional<Mount> mount_;
};

void NoteScaleTargets(Results& results, double size_ratio) {
  const auto ratio = [&](const std::string& what) {
    return results.MedianOf(what + ", ms", kFull) / results.MedianOf(what + ", ms", kTenth);
  };
  const auto peak = [&](const std::string& metric) {
    return Quantile(results.SamplesOf(metric, kFull), 1);
  };
  for (const std::string what : {"first mount", "later mount"}) {
    results.AtMost(what + ", full / a tenth", ratio(what), 1.5);
  }
  for (const std::string what : {"filling", "scrubbing", "check, mounted", "check, unmounted"}) {
    results.AtMost(what + ", time per MiB, full / a tenth", ratio(what) / size_ratio, 1.5);
  }
  for (const std::string what : {"filling", "scrubbing", "checking"}) {
    results.AtMost("memory, " + what + ", MiB", peak("worker's peak memory, " + what + ", MiB"),
                   64);
    // The limit itself cannot be passed. Coming to it is the failure.
    results.AtMost("descriptors, " + what, peak("worker's peak descriptors, " + what),
                   kOpenFileLimit * 0.9);
  }
}

}  // namespace

Results Scale(const BenchSetup& setup) {
  Results results("scale", fmt::format("{} MiB of pg_xact with {} MiB of pg_commit_ts, beside a "
                                       "tenth of that; in memory; at most {} open files",
                                       setup.xact_mib, setup.commit_ts_mib, kOpenFileLimit));
  SizedCluster tenth(kTenth, 10, setup, results);
  SizedCluster full(kFull, 1, setup, results);
  const auto interleave = [&](uint64_t rounds, const std::function<void(SizedCluster&)>& turn) {
    for (uint64_t i = 0; i < 2 * rounds; ++i) turn((i + i / 2) % 2 == 0 ? tenth : full);
  };
  interleave(setup.rounds, &SizedCluster::TimeFirstMount);
  interleave(1, [](SizedCluster& cluster) {
    cluster.TimePass("filling", 1);
    cluster.Unmount();
  });
  interleave(setup.rounds, &SizedCluster::TimeLaterMount);
  interleave(1, [](SizedCluster& cluster) { cluster.TimePass("scrubbing", 0); });
  interleave(setup.rounds, &SizedCluster::TimeMountedCheck);
  interleave(1, &SizedCluster::Unmount);
  interleave(setup.rounds,
             [](SizedCluster& cluster) { cluster.TimeCheck("check, unmounted, ms"); });
  interleave(1, &SizedCluster::MeasureState);
  NoteScaleTargets(results, full.Mib() / tenth.Mib());
  return results;
}

}  // namespace clogfs::lab
