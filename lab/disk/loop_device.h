#pragma once

#include <string>

#include "iosched/descriptor.h"

namespace clogfs::lab {

// A loop device over a file. The kernel releases it once this and every other user has closed it.
class LoopDevice {
 public:
  explicit LoopDevice(const std::string& backing_path);

  const std::string& path() const { return path_; }

 private:
  std::string path_;
  Descriptor device_;
};

}  // namespace clogfs::lab
