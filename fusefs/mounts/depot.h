// A mount namespace with no process in it, which keeps the daemon's mounts while they are under no
// server. Before Linux 6.15, a mount that is nowhere can be put in place only once.
//
// It lasts for as long as a descriptor of it is open. All of this is for root.
#pragma once

#include <vector>

#include "iosched/descriptor.h"

namespace clogfs {

// Takes in mounts that are nowhere yet. Throws a Problem that says what is missing.
Descriptor MakeDepot(const std::vector<Descriptor>& detached);
// A mount that is nowhere yet, of the same connection as the one at that place in the list.
Descriptor CloneFromDepot(const Descriptor& depot, size_t index);
void EmptyDepot(const Descriptor& depot);

}  // namespace clogfs
