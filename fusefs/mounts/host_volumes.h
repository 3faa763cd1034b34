// `clogfs run` gives its command a mount namespace of its own. The kernel passes on to that what is
// mounted or unmounted later only where the host's mounts are shared. This does it elsewhere.
#pragma once

#include "fusefs/mounts/mount_table.h"

namespace clogfs {

class HostVolumes {
 public:
  HostVolumes(MountTable host, MountTable own) : host_(std::move(host)), own_(std::move(own)) {}

  // Has POLLPRI when Follow has work to do.
  int fd() const { return host_.fd(); }
  // A volume that the server is using stays.
  void Follow();

 private:
  void Bring(const MountRow& volume) const;

  const MountTable host_;
  const MountTable own_;
  std::vector<MountRow> known_;  // The host's, and those of ours that have outlived them.
};

}  // namespace clogfs
