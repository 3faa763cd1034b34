// Makes up the SLRUs of a cluster that has run a great many transactions.

#pragma once

#include "lab/rig.h"

namespace clogfs::lab {

// Gives a new, stopped cluster this many segments of pg_xact and of
// pg_commit_ts, and moves its next XID to their end. Returns the number of pages.
uint64_t WriteLargeSlrus(const Cluster& cluster, uint32_t xact_segments,
                         uint32_t timestamp_segments);

}  // namespace clogfs::lab
