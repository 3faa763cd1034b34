#pragma once

#include <memory>

#include "lab/rig.h"

namespace clogfs::lab {

// PID and mount namespaces like those of a second container on the same volume. From there the
// files are the same, but none of our processes shows, and no mount made later on either side.
// Whatever runs there ends when this is destroyed.
class Sidecar {
 public:
  // The calling process must have only one thread.
  Sidecar();
  Sidecar(const Sidecar&) = delete;
  Sidecar& operator=(const Sidecar&) = delete;
  ~Sidecar();

  // The command that runs `command` there.
  std::vector<std::string> Inside(std::vector<std::string> command) const;

 private:
  std::unique_ptr<Process> parent_;
  pid_t init_ = 0;
};

}  // namespace clogfs::lab
