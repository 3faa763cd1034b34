// The two ways onto a new timeline: promoting a standby, and recovering to a point in time.

#pragma once

#include "lab/rig.h"

namespace clogfs::lab {

// Returns once it has replayed all that the primary has committed.
void AwaitStandby(const Cluster& standby, const Cluster& primary);

// Waits until a server takes writes, and promotes it if it is a standby. False if it gave up first.
bool LeaveRecovery(const Cluster& server, const std::function<bool()>& give_up = {});

class Backup {
 public:
  // Takes a base backup of a running server, which keeps its WAL from then on.
  Backup(const Cluster& server, Path folder);

  void MarkTarget() const;
  // Over the stopped server's files, but for clogfs's state. Durable when this returns.
  void Restore() const;

 private:
  const Cluster& server_;
  const Path folder_;
};

}  // namespace clogfs::lab
