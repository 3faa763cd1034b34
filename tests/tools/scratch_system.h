// Makes the sandbox look like a machine that a test may administer.

#pragma once

#include <vector>

#include "tests/files.h"

namespace clogfs::test {

// While it lives, changes to /usr, /etc, /var/lib and /var/log go to memory, /run is empty, the
// machine's own clusters are out of sight, and anyone may open /dev/fuse, as on a stock Debian. The
// only network is a loopback of its own.
class ScratchSystem {
 public:
  ScratchSystem();
  ScratchSystem(const ScratchSystem&) = delete;
  ScratchSystem& operator=(const ScratchSystem&) = delete;
  ~ScratchSystem();

  // Holds what has been written beneath one of those four folders.
  Path ChangesTo(const Path& folder) const;

 private:
  void Mount(const std::string& source, const Path& target, const char* type, unsigned long flags,
             const std::string& options);

  const ScratchFolder layers_;
  std::vector<Path> mounts_;
};

}  // namespace clogfs::test
