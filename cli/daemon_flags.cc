#include "cli/daemon_flags.h"

#include <fmt/core.h>

namespace clogfs {

std::vector<Option> DaemonFlags::Describe() {
  return {
      data_.Describe(),
      {"--mode", "MODE",
       "checkpoint defers the server's segment fsyncs, and strict defers nothing. The default, "
       "auto, is checkpoint up to PostgreSQL 13 and strict from 14",
       Option::Choice{&mode_, {"auto", "checkpoint", "strict"}}},
      {"--cache-mib", "N", fmt::format("The page cache's size, in MiB (default: {})", cache_mib_),
       Option::Number{&cache_mib_, 1, 1024}},
      {"--log-mib", "N",
       fmt::format("The size of a new intent log, in MiB (default: {})", log_mib_),
       Option::Number{&log_mib_, 4, 1024}},
      {"--scrub-mib-per-second", "N",
       fmt::format("How fast the scrubber reads, in MiB a second (default: {})",
                   scrub_mib_per_second_),
       Option::Number{&scrub_mib_per_second_, 1, 4096}},
      {"--scrub-hours", "N",
       fmt::format("Hours between the scrubber's passes (default: {})", scrub_hours_),
       Option::Number{&scrub_hours_, 1, 8760}},
      {"--trash-mib", "N", fmt::format("The trash's size, in MiB (default: {})", trash_mib_),
       Option::Number{&trash_mib_, 1, 1 << 20}},
      {"--trash-days", "N",
       fmt::format("Days for which the trash keeps an entry (default: {})", trash_days_),
       Option::Number{&trash_days_, 1, 3650}},
      {"--hang-seconds", "N",
       fmt::format("Seconds after which a frozen worker is replaced (default: {})", hang_seconds_),
       Option::Number{&hang_seconds_, 1, 3600}},
      {"--allow-damage", "", "Let a server start on files that are known to be damaged",
       &allow_damage_}};
}

DaemonOptions DaemonFlags::Resolve() const {
  DaemonOptions options{data_.Find()};
  options.settings.mode = AutoMode(options.data.version);
  for (const Mode mode : {Mode::kCheckpoint, Mode::kStrict}) {
    if (mode_ == ModeName(mode)) options.settings.mode = mode;
  }
  options.settings.allow_damage = allow_damage_;
  options.settings.cache_bytes = cache_mib_ * kMiB;
  // Unsynced images are mostly the cache's own, so a larger cache can hold more of them.
  options.settings.most_unsynced_bytes =
      std::max(options.settings.most_unsynced_bytes, options.settings.cache_bytes);
  options.settings.log_bytes = log_mib_ * kMiB;
  options.settings.scrub_bytes_per_second = scrub_mib_per_second_ * kMiB;
  options.settings.scrub_interval = std::chrono::hours(scrub_hours_);
  options.settings.trash_bytes = trash_mib_ * kMiB;
  options.settings.trash_age = std::chrono::days(trash_days_);
  options.hang_timeout = std::chrono::seconds(hang_seconds_);
  return options;
}

}  // namespace clogfs
