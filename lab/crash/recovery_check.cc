#include "lab/crash/recovery_check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "clogengine/base/problem.h"
#include "lab/crash/server_faults.h"
#include "lab/crash/timelines.h"

namespace clogfs::lab {
namespace {

constexpr size_t kMostLossesShown = 5;

}  // namespace

Observation CheckRecovery(Cluster& server, const Cluster* primary, const Ledger& ledger,
                          Tally& tally, const std::string& how) try {
  // A standby opens only once it has seen a list of running transactions with no overflow.
  if (primary) primary->Connect().Query("checkpoint");
  if (const int removed = RemoveFutureTwoPhaseFiles(server); removed > 0) {
    tally["pg_twophase files removed for a server that fails to"] += removed;
  }
  server.Start();
  if (primary) AwaitStandby(server, *primary);
  if (!primary) LeaveRecovery(server);
  Connection session = server.Connect();
  // A standby's clients finished what they had prepared, since their primary stayed up.
  const std::set<EntryId> prepared = primary ? std::set<EntryId>() : CommitPrepared(session);
  const Entries entries = ledger.Snapshot();
  Observation seen = Observe(server, entries);
  seen.prepared = prepared;

  std::vector<std::string> losses = Discrepancies(entries, seen);
  if (const size_t count = losses.size(); count > 0) {
    losses.resize(std::min(count, kMostLossesShown));
    throw Problem(fmt::format("{} transaction(s) are wrong", count),
                  fmt::format("{}.", fmt::join(losses, "; ")));
  }
  tally["prepared transactions recovered"] += prepared.size();
  tally["commit times compared"] += seen.commit_times.size();
  tally["recoveries checked with amcheck"] +=
      RunAmcheck(session, server.postgres().version) ? 1 : 0;
  const Path first_segment = Path(SlruPath(Slru::kXact, server.postgres().version)) / "0000";
  tally["recoveries with pg_xact truncated"] += exists(server.data() / first_segment) ? 0 : 1;
  return seen;
} catch (const std::runtime_error& error) {
  throw Problem(fmt::format("recovering {}: {}", how, error.what()), Problem::From(error).detail());
}

}  // namespace clogfs::lab
