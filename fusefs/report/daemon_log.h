// The worker's log: rotating files in the state folder, and standard error when in the foreground.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "clogengine/pg/data_directory.h"

namespace clogfs {

std::string DaemonLogPath(const DataDirectory& data);

// Becomes spdlog's default logger.
class DaemonLog {
 public:
  // At rest, a file that has been deleted is left for Repair to make.
  DaemonLog(const DataDirectory& data, bool foreground, bool at_rest = false);
  ~DaemonLog();

  // The last messages so far, for the command that mounts to show.
  std::vector<std::string> RecentMessages() const;
  // Opens the file again if it was deleted, or could not be made, and its folder exists.
  void Repair();

 private:
  struct Sinks;

  void OpenFile();

  const std::string path_;
  const std::unique_ptr<Sinks> sinks_;
};

}  // namespace clogfs
