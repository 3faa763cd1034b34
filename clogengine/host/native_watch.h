// Tells of changes to the native directories, whoever made them. That includes clogfs's own.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "clogengine/pg/data_directory.h"

namespace clogfs {

struct NativeChanges {
  std::vector<SegmentId> renamed;  // The name was removed, or given to another file.
  std::vector<SegmentId> written;  // Someone who could write the file has closed it.
  bool incomplete = false;         // There were too many to list.
};

class NativeWatch {
 public:
  virtual ~NativeWatch() = default;
  // Every change that was complete before this call and has not been taken. Does not wait.
  virtual NativeChanges Take() = 0;
  // Empty if it works, which this tries to bring about. Until then, every Take is incomplete.
  virtual std::string Mend() { return {}; }
};

// Through inotify. The directories must be Linux ones.
std::unique_ptr<NativeWatch> MakeLinuxNativeWatch(const NativeFiles& files);

}  // namespace clogfs
