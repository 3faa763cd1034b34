// The options of a command that starts the daemon.

#pragma once

#include "cli/data_directory_option.h"
#include "cli/tuning.h"
#include "fusefs/ipc/fields.h"

namespace clogfs {

class DaemonFlags {
 public:
  void AddTo(CLI::App& app);
  const DataDirectoryOption& folder() const { return data_; }
  void Aim(const std::string& data_path) { data_ = DataDirectoryOption({data_path}); }
  // Call once the options have their values.
  DaemonOptions Resolve() const { return For(data_.Find()); }
  DaemonOptions For(const DataDirectory& data) const;

  // Calls `mount`. With `optional`, a failure is only a warning, unless the files are damaged or a
  // server runs. Returns the data directory, of which the version may then be unknown.
  DataDirectory TryToMount(bool optional, Console console,
                           const std::function<void(DaemonOptions)>& mount) const;

 private:
  DataDirectoryOption data_;
  Tuning tuning_;
  bool allow_damage_ = false;
  bool visible_ = false;
};

// Whether programs in our namespace see more than the gate.
bool DirectoriesAreVisible(const DataDirectory& data, const Json& status);

// For mounts that no namespace keeps from other programs.
void SayWhatBackupsNeed(const DaemonOptions& options, std::ostream& stream);

}  // namespace clogfs
