#include "cli/daemon_flags.h"

#include <fmt/core.h>

namespace clogfs {

std::vector<Option> DaemonFlags::Describe() {
  return {data_.Describe(),
          {"--mode", "MODE",
           "checkpoint defers the server's segment fsyncs, and strict defers nothing. The default, "
           "auto, is checkpoint up to PostgreSQL 13",
           Option::Choice{&mode_, {"auto", "checkpoint", "strict"}}},
          {"--cache-mib", "N", fmt::format("The page cache's size (default: {})", cache_mib_),
           Option::Number{&cache_mib_, 1, 1024}},
          {"--log-mib", "N",
           fmt::format("The intent log's size, when a new one is made (default: {})", log_mib_),
           Option::Number{&log_mib_, 4, 1024}}};
}

DaemonOptions DaemonFlags::Resolve() const {
  DaemonOptions options{data_.Find()};
  options.settings.mode = AutoMode(options.data.version);
  for (const Mode mode : {Mode::kCheckpoint, Mode::kStrict}) {
    if (mode_ == ModeName(mode)) options.settings.mode = mode;
  }
  options.settings.cache_bytes = cache_mib_ * kMiB;
  // Unsynced images are mostly the cache's own, so a larger cache can hold more of them.
  options.settings.most_unsynced_bytes =
      std::max(options.settings.most_unsynced_bytes, options.settings.cache_bytes);
  options.settings.log_bytes = log_mib_ * kMiB;
  return options;
}

}  // namespace clogfs
