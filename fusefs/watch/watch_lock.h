// Each data directory has one watcher at most. It is known by the path, since the folder itself may
// be deleted and made anew, and it holds its lock outside that folder.
#pragma once

#include <sys/types.h>

#include <string>

#include "iosched/descriptor.h"

namespace clogfs {

class WatchLock {
 public:
  // For this process alone. Throws a Problem if another has it.
  explicit WatchLock(const std::string& data_path);
  WatchLock(const WatchLock&) = delete;
  WatchLock& operator=(const WatchLock&) = delete;
  ~WatchLock();

 private:
  const std::string path_;
  const Descriptor file_;
};

// 0 if there is none. Only root can tell.
pid_t FindWatcher(const std::string& data_path);
// Returns once it has gone. A daemon that it has started goes on.
void StopWatcher(const std::string& data_path);

}  // namespace clogfs
