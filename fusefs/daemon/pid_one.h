// What changes when the server is PID 1, as in a container.
//
// Every orphan becomes a child of PID 1. A postmaster takes any child that dies of a signal for a
// crashed backend, and ends all sessions. So the daemon lives beneath a reaper, which adopts its
// orphans and does nothing else.

#pragma once

#include <sys/types.h>

namespace clogfs {

// Like fork, but a plain waitpid never reports this child, so even its own death goes unnoticed.
// That ends if it is orphaned. The child must fork again before it uses threads.
pid_t ForkReaper();
// For that child. Exits once it has no descendants.
[[noreturn]] void ReapOrphans();

// PID 1 gets only the signals that it catches. This has SIGINT and SIGTERM end it, as they would
// any other process, until it executes the command.
void ObeyStopSignalsAsPidOne();

}  // namespace clogfs
