// Pages as a server fills them: entry after entry, with a few transactions that end late. Unlike
// stamps, any version of such a page could be right, so the healing rule has to decide.

#pragma once

#include "clogengine/pg/entries.h"
#include "clogengine/pg/wal/recent_wal.h"
#include "tests/sim/random.h"

namespace clogfs::sim {

// The page with a few more entries. Its new commits go to `wal`.
Bytes Grown(PageId page, Bytes image, Random& random, WalOutcomes& wal);

}  // namespace clogfs::sim
