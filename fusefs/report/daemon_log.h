// The daemon's log: rotating files in the state folder, syslog for warnings and errors, and
// standard error when in the foreground. A reader that has stalled loses lines, and holds up
// nobody.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "clogengine/pg/data_directory.h"

namespace clogfs {

std::string DaemonLogPath(const DataDirectory& data);

// Becomes spdlog's default logger. It keeps out of a state folder that StateFolder::Inspect
// refuses.
class DaemonLog {
 public:
  // At rest, a file that has been deleted is left for Repair to make. Without `global`, that is
  // opened by its path.
  DaemonLog(const DataDirectory& data, bool foreground, bool at_rest = false,
            std::shared_ptr<Directory> global = nullptr);
  ~DaemonLog();

  // The last messages so far, for the command that mounts to show.
  std::vector<std::string> RecentMessages() const;
  // Rotates the file if it is full, and opens it again if it was deleted or could not be made,
  // provided that its folder exists. Not for a daemon at rest.
  void Repair();

 private:
  struct Sinks;

  void TendFile(bool may_create_folder, bool may_create_file);

  const std::string global_path_;
  const std::unique_ptr<Sinks> sinks_;
  std::shared_ptr<Directory> global_;
  std::string open_file_;
  std::string last_failure_;
};

}  // namespace clogfs
