// The benchmark's workloads. docs/performance.md says what each shows.

#pragma once

#include "lab/bench/results.h"
#include "lab/rig.h"

namespace clogfs::lab {

struct BenchSetup {
  Installation postgres;
  Path folder;  // Must not exist yet.
  uint64_t rounds = 0;
  Path timeline;  // If set, CommitTimestamps writes latency over time there.
  // For Scale.
  uint64_t xact_mib = 0;
  uint64_t commit_ts_mib = 0;
  bool one_cpu = false;
  bool brief = false;  // For Evictions: no other FUSE filesystems beside clogfs.
};

inline constexpr const char* kRate = "transactions/s";

// System calls, from a stand-in for the server. Any version's data directory will do.
Results Evictions(const BenchSetup& setup);
Results CachedReads(const BenchSetup& setup);
Results CheckpointSync(const BenchSetup& setup);
Results PacedWriteback(const BenchSetup& setup);
Results EvictionsDuringBarrier(const BenchSetup& setup);
Results WorstWrites(const BenchSetup& setup);
Results ConcurrentFsyncs(const BenchSetup& setup);

// `clogfs check` beside cat. Any version's data directory will do.
Results CheckSpeed(const BenchSetup& setup);

// Reading the WAL beside pg_waldump, and tables beside pg_checksums. It needs 12 or later.
Results RescueSpeed(const BenchSetup& setup);

// repair and check at two sizes.
Results OfflineGrowth(const BenchSetup& setup);

Results HugeCommit(const BenchSetup& setup);
Results IdleClusters(const BenchSetup& setup);

// Mounting, filling, scrubbing and checking at two sizes. Any version's data directory will do.
Results Scale(const BenchSetup& setup);

// clogfs-crash beside a tmpfs, and beside copying a crashed cluster.
Results CrashTester(const BenchSetup& setup);

// pgbench on a real server. The first four need one that fsyncs its evictions: 13 or older.
Results XidStall(const BenchSetup& setup);
Results CommitTimestamps(const BenchSetup& setup);
Results FixedRate(const BenchSetup& setup);
Results WalOnTheDisk(const BenchSetup& setup);
Results ManyClients(const BenchSetup& setup);
Results FastDisk(const BenchSetup& setup);
Results Footprint(const BenchSetup& setup);

}  // namespace clogfs::lab
