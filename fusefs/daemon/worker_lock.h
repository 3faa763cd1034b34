// One worker at a time. Each holds a POSIX lock, which goes only with the last of its threads, and
// which names its holder to the next.
#pragma once

#include "iosched/descriptor.h"

namespace clogfs {

// Asks the holder to make way, and kills one that does not. Exits if our own keeper has gone
// meanwhile, since the holder may then be the newer worker.
void TakeWorkersPlace(const Descriptor& worker_lock, pid_t keeper);

}  // namespace clogfs
