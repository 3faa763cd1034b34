// Acting as the data directory's owner. Root is needed only to mount and to unmount.

#pragma once

#include <vector>

#include "clogengine/pg/data_directory.h"

namespace clogfs {

// Throws a Problem unless we are root or the owner, and the owner is not root.
void RequireRootOrOwner(const DataDirectory& data);

// For good. Does nothing unless we are root.
void BecomeOwner(const DataDirectory& data);

// Sets HOME, USER and LOGNAME as a login would. Does nothing unless we are root.
void TakeOwnersEnvironment(const DataDirectory& data);

// While this lives, files are reached with the owner's rights, so a link that the owner planted
// leads nowhere new.
class AsOwner {
 public:
  explicit AsOwner(const DataDirectory& data);
  AsOwner(const AsOwner&) = delete;
  AsOwner& operator=(const AsOwner&) = delete;
  ~AsOwner();

 private:
  const bool was_root_;
  const gid_t group_;
  std::vector<gid_t> groups_;
};

}  // namespace clogfs
