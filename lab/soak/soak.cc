#include "lab/soak/soak.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <thread>

#include "clogengine/base/problem.h"
#include "clogengine/pg/entries.h"
#include "clogengine/state/state_folder.h"
#include "lab/clogfs_program.h"
#include "lab/soak/gauges.h"
#include "lab/soak/harm.h"
#include "lab/soak/load.h"

namespace clogfs::lab {
namespace {

// Both are small, so that the log goes round often and the trash comes to its bound.
constexpr uint64_t kSoakLogMib = 8;
constexpr uint64_t kSoakTrashMib = 8;
// With fewer, the cache and the catalog are still filling after the first third.
constexpr uint64_t kLeastXidsToJudge = 24'000'000;
// With more, the SLRUs would take up too much memory.
constexpr uint64_t kMostXidsBetweenTruncations = 3'000'000;
constexpr uint64_t kMostXidsBeforeWraparound = 100'000'000;

void FailIfAny(const std::string& message, std::vector<std::string> reasons) {
  if (reasons.empty()) return;
  reasons.resize(std::min<size_t>(reasons.size(), 10));
  throw Problem(message, fmt::format("{}.", fmt::join(reasons, "; ")));
}

void RequireRightRows(const Cluster& server, const Ledger& ledger) {
  const Entries entries = ledger.Snapshot();
  FailIfAny("transactions are wrong", Discrepancies(entries, Observe(server, entries)));
}

void RequireCleanCheck(const Cluster& cluster) {
  const nlohmann::json report = nlohmann::json::parse(
      RunOrThrow({{ClogfsBinary(), "check", "-D", cluster.data(), "--format", "json"}}));
  if (report.at("warnings") != 0 || report.at("checksums_verified") != true) {
    throw Problem("\"clogfs check\" is not clean", report.dump());
  }
}

// Returns what never happened.
std::vector<std::string> ReportMilestones(const Milestones& seen, PostgresVersion version,
                                          std::ostream& out) {
  std::vector<std::string> missed;
  const auto report = [&](uint64_t count, const std::string& what) {
    out << fmt::format("{:>10}  {}\n", count, what);
    if (count == 0) missed.push_back("there were no " + what);
  };
  report(seen.xids, "XIDs");
  report(seen.checkpoints, "checkpoints");
  for (const auto& [slru, count] : seen.truncated_segments) {
    report(count, "segments truncated from " + SlruPath(slru, version));
  }
  for (const auto& [slru, count] : seen.wraparounds) {
    report(count, fmt::format("{} wraparounds", EntryNoun(slru)));
  }
  return missed;
}

Milestones KeepBusy(const SoakOptions& options, const Cluster& server, const Mount& mount,
                    Ledger& ledger, Gauges& gauges, std::ostream& out) {
  const uint64_t sample_interval = std::max<uint64_t>(options.seconds / 120, 1);
  const uint64_t truncation_interval = std::clamp<uint64_t>(
      options.seconds / 12, 1, kMostXidsBetweenTruncations / options.xids_per_second);
  const nlohmann::json first = mount.Status();
  SoakLoad load(server, ledger);
  out << gauges.Heading(" second     XIDs") << std::endl;
  const auto start = std::chrono::steady_clock::now();
  for (uint64_t second = 1; second <= options.seconds; ++second) {
    load.Step(options.xids_per_second);
    const bool last = second == options.seconds;
    if (second % truncation_interval == 0 || last) {
      // Until now nothing has read the new rows, so their fate comes from the SLRUs.
      RequireRightRows(server, ledger);
      RequireCleanCheck(server);
      load.Truncate();
    }
    std::this_thread::sleep_until(start + std::chrono::seconds(second));
    if (second % sample_interval != 0 && !last) continue;
    FailIfAny("clogfs met trouble", SignsOfHarm(first, mount.Status(),
                                                ReadFile(first.at("log_file").get<std::string>())));
    out << fmt::format("{:>7}{:>8.1f}M{}", second, load.milestones().xids / 1e6, gauges.Sample())
        << std::endl;
  }
  return load.milestones();
}

}  // namespace

void RunSoak(const SoakOptions& options, const Path& scratch, std::ostream& out) {
  const uint64_t xids = options.seconds * options.xids_per_second;
  out << fmt::format("PostgreSQL {}, {} XIDs a second for {} seconds.\n\n",
                     options.postgres.version.Name(), options.xids_per_second, options.seconds)
      << std::flush;
  Cluster server(options.postgres, scratch / "soak");
  PrepareForWraparound(server, std::min(xids / 4, kMostXidsBeforeWraparound));
  Mount mount(server.data(), {"--log-mib", std::to_string(kSoakLogMib), "--trash-mib",
                              std::to_string(kSoakTrashMib)});
  server.Start();
  Gauges gauges(mount.Count("worker_pid"), mount.Count("keeper_pid"),
                server.data() / "global" / kPartsFolder);
  Ledger ledger;
  const Milestones seen = KeepBusy(options, server, mount, ledger, gauges, out);

  const bool judge = xids >= kLeastXidsToJudge;
  const std::vector<std::string> grown = gauges.Report(judge, out);
  if (!judge) out << fmt::format("Judging growth takes a run of {} XIDs.\n", kLeastXidsToJudge);
  out << fmt::format("\n{:>10}  MiB of pages written, through a log of {} MiB\n",
                     mount.Count("page_writes") * kPageBytes / kMiB, kSoakLogMib);
  const std::vector<std::string> missed = ReportMilestones(seen, options.postgres.version, out);
  out << "\nOne keeper and one worker served the whole run, and healed, refused and adopted "
         "nothing.\n";

  server.Stop();
  RequireCleanCheck(server);
  mount.Unmount();
  RequireCleanCheck(server);
  out << "\"clogfs check\" is clean, mounted and not.\n";
  server.Start();
  RequireRightRows(server, ledger);
  out << fmt::format(
      "All {} acknowledged commits are there and none of {} aborted, with clogfs and without.\n",
      ledger.AcknowledgedCommits(), ledger.Snapshot().size() - ledger.AcknowledgedCommits());
  FailIfAny("the soak was too short to prove anything", missed);
  FailIfAny("the daemon grew", grown);
  out << "The soak passed.\n";
}

}  // namespace clogfs::lab
