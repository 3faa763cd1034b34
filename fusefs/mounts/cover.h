// A cover: the data directory, mounted over itself. The server reaches its SLRUs from its working
// directory, so it stays beneath the cover, with clogfs's mounts. Every other process comes by a
// path, and finds the native files, on the same device as the rest.
//
// Invariants:
// - No mount passes between a cover and the layer beneath it by propagation.
// - A cover that is in use stays. Detached, it would take the gate and a mounted pg_wal from under
//   a server that is just starting in it.
// - No mount that is not clogfs's own is lost with a cover.
//
// All of this is for root, inside InMountNamespace. `layer` is the data directory beneath the
// cover.
#pragma once

#include <set>

#include "fusefs/mounts/mount_calls.h"

namespace clogfs {

// What a path to the data directory leads to. It is the layer itself if nothing lies on that.
Descriptor TopOf(const Descriptor& layer);

// Does nothing if it is covered already.
void LayCover(const Descriptor& layer);

// False, with nothing changed, if it is in use or carries a mount of clogfs on none of `devices`.
bool LiftCover(const std::string& proc, const MountRows& rows, const MountRow& cover,
               const std::set<dev_t>& devices);

// Keeps the other mounts inside the data directory the same on both sides of a cover.
class CoverMirror {
 public:
  // Call it whenever the table has changed.
  void Follow(const std::string& proc, const MountRows& rows, const Descriptor& layer);

 private:
  std::vector<MountRow> on_both_sides_;
};

// The processes that work in one of these mounts, as far as /proc shows.
std::vector<pid_t> ProcessesIn(const std::string& proc, const std::set<int>& mounts,
                               bool by_open_files_too = false);

}  // namespace clogfs
