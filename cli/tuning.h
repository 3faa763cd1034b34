// The daemon's options that may hold for good, unlike --allow-damage and --visible.

#pragma once

#include "cli/command_line.h"
#include "fusefs/daemon/daemon_options.h"

namespace clogfs {

class Tuning {
 public:
  void AddTo(CLI::App& app);
  // Sets only those that were given.
  void ApplyTo(DaemonOptions& options) const;

  // The defaults, and on top of them what enable has kept for this cluster.
  static DaemonOptions Stored(const DataDirectory& data);
  // Where they differ from the defaults, as words such as "--mode=strict".
  static std::vector<std::string> WordsFor(const DaemonOptions& options);

 private:
  // Empty and 0 for those that were not given.
  std::string mode_;
  std::vector<uint64_t> numbers_;
};

}  // namespace clogfs
