// Looking for damage. Nothing here changes a file.

#pragma once

#include <chrono>

#include "clogengine/audit/finding.h"
#include "clogengine/store.h"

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

// One pass over these SLRUs. Older copies are opened only if there is a gap to account for.
CheckReport Check(const ClusterView& view, const StoreOpener& open_store,
                  const std::vector<Slru>& slrus, const Progress& progress = {});

// The verdicts on pages alone, for all SLRUs. It looks for witnesses only if a verdict hangs on
// one, and for `witness_time` at most. It reaches pg_control and the SLRU directories only through
// the view's `control_image` and `survey`, so a daemon may call it while it serves nothing.
CheckReport CheckPages(const ClusterView& view, const StoreOpener& open_store,
                       std::chrono::milliseconds witness_time);

// Passes over all of them. A server changes the files during a pass, so errors then count only if
// a second pass, with a new view, finds the same. `view` ends up as the last one.
CheckReport CheckUntilSure(ClusterView& view, const StoreOpener& open_store,
                           const std::function<ClusterView()>& look_again,
                           const Progress& progress = {});

}  // namespace clogfs
