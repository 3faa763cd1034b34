// From measurements to advice. Nothing here touches the world.

#pragma once

#include <optional>

#include "cli/doctor/finding.h"
#include "cli/doctor/fsync_probe.h"
#include "cli/doctor/load_sample.h"
#include "cli/doctor/server_settings.h"

namespace clogfs::doctor {

struct Evidence {
  PostgresVersion version;
  bool standby = false;
  ServerSettings settings;
  std::optional<Seconds> fsync_time;
  std::optional<WalRates> rates;
  std::optional<LockWaits> locks;
  std::array<Seconds, 2> fsync_quartiles{};
};

struct Verdict {
  enum class Gain {
    kUnknown,
    kNone,
    kLatency,     // The slowest transactions would be faster.
    kThroughput,  // So would the whole.
  };

  Gain gain = Gain::kUnknown;
  std::string summary;
  std::optional<double> stalls_per_second;
  std::optional<double> stalled_share;  // Of the time.
};

// How many pages of an SLRU a server of version 13 or older keeps in memory.
uint64_t SlruBuffers(Slru slru, PostgresVersion version, uint64_t shared_buffer_pages);

Verdict Judge(const Evidence& evidence);

// Causes of slowness that lie inside the server, beyond any filesystem's reach.
Findings JudgeOtherCauses(const Evidence& evidence, const Verdict& verdict);

}  // namespace clogfs::doctor
