// Looking for damage. Nothing here changes a file.

#pragma once

#include <chrono>

#include "clogengine/audit/judge/findings.h"
#include "clogengine/host/store.h"

namespace clogfs {

struct CheckReport {
  std::vector<Finding> findings;  // The gravest first.
  std::string why_unverified;     // Empty if checksums were compared.
  uint64_t segments = 0;
  uint64_t pages = 0;
  uint64_t pages_verified = 0;

  size_t Count(Severity severity) const;
};

using Progress = std::function<void(uint64_t segments_done, uint64_t segments)>;

// How long a search for witnesses may take, if nobody waits to start a server.
inline constexpr std::chrono::seconds kWitnessTime(60);

// One pass over these SLRUs. Older copies, the WAL and tables are read only if there is a gap or a
// blank page to account for.
CheckReport Check(const ClusterView& view, const StoreOpener& open_store,
                  const std::vector<Slru>& slrus, const Progress& progress = {},
                  std::chrono::milliseconds witness_time = kWitnessTime);

// The verdicts on pages alone, for all SLRUs. It looks for witnesses only if a verdict hangs on
// one, and for `witness_time` at most. It reaches pg_control and the SLRU directories only through
// the view's `control_image` and `survey`, so a daemon may call it while it serves nothing.
CheckReport CheckPages(const ClusterView& view, const StoreOpener& open_store,
                       std::chrono::milliseconds witness_time);

// Passes over all of them, the other directories, and whatever else names an XID. A server changes
// the files during a pass, so errors then count only if a second pass, with a new view, finds the
// same. `view` ends up as the last one.
CheckReport CheckUntilSure(ClusterView& view, const StoreOpener& open_store,
                           const std::function<ClusterView()>& look_again,
                           const Progress& progress = {},
                           std::chrono::milliseconds witness_time = kWitnessTime);

}  // namespace clogfs
