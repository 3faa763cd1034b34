// The daemon's processes hold a lock on global/ for as long as they live. It needs no file, and
// shows in every namespace.
//
// Whoever may read global/ can lock it too. While another user does, the lock is on a FIFO in the
// state, which only the owner can open, and which no backup needs to.
#pragma once

#include "clogengine/pg/data_directory.h"
#include "iosched/descriptor.h"

namespace clogfs {

// Returns no descriptor if a daemon has it.
Descriptor TryDaemonLock(const DataDirectory& data);

}  // namespace clogfs
