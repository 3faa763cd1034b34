// The daemon's options that may hold for good, unlike --allow-damage and --visible.

#pragma once

#include "cli/command_line.h"
#include "fusefs/daemon/daemon_options.h"

namespace clogfs {

class Tuning {
 public:
  Tuning();

  // If one is given twice, the last counts.
  void AddTo(CLI::App& app);
  void ApplyTo(DaemonOptions& options) const;

  // As words such as "--mode=strict": those that were given, and those that make such a daemon.
  std::vector<std::string> Given() const;
  static std::vector<std::string> Of(const DaemonOptions& options);

 private:
  std::string mode_ = "auto";
  std::vector<uint64_t> numbers_;
  std::vector<std::function<std::string()>> given_;
};

}  // namespace clogfs
