// What the workloads on real servers share.

#pragma once

#include <fmt/core.h>

#include "lab/bench/stage.h"
#include "lab/bench/workloads.h"

namespace clogfs::lab {

inline constexpr std::chrono::milliseconds kSlowFlush(5);
inline const Settings kCommitTimestamps = {{"track_commit_timestamp", "on"}};

// The contenders, each with a running server. `scale` is pgbench's, or 0 for no tables.
class Servers {
 public:
  Servers(const BenchSetup& setup, const Settings& settings, int scale, Storage storage,
          const std::vector<Contender>& contenders = {kNative, Clogfs(), kFsyncOff})
      : prepared_(setup.postgres, setup.folder / "prepared"),
        stages_(contenders, Prepare(settings, scale), setup.folder / "stages", storage) {
    for (Stage& stage : stages_.all()) stage.cluster().Start();
  }

  Stages* operator->() { return &stages_; }

 private:
  const Cluster& Prepare(const Settings& settings, int scale) {
    prepared_.Initialize();
    // Few shared buffers mean few SLRU buffers, so evictions begin early.
    prepared_.Configure({{"shared_buffers", "16MB"},
                         {"max_connections", "300"},
                         {"autovacuum", "off"},
                         {"log_checkpoints", "on"},
                         {"checkpoint_timeout", "1h"},
                         {"max_wal_size", "4GB"}});
    prepared_.Configure(settings);
    if (scale == 0) return prepared_;
    prepared_.Start();
    RunOrThrow(prepared_.Tool("pgbench", {"-i", "-q", "-s", std::to_string(scale)}));
    prepared_.Stop();
    return prepared_;
  }

  Cluster prepared_;
  Stages stages_;
};

inline std::string On(const BenchSetup& setup, const std::string& rest) {
  return fmt::format("PostgreSQL {}, {}", setup.postgres.version.Name(), rest);
}

}  // namespace clogfs::lab
