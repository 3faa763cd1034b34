#pragma once

#include <string>

#include "fusefs/ipc/channel.h"

namespace clogfs {

// A status report in one line: the gravest thing in it, and what to do. It begins in capitals if
// someone should act.
std::string StatusVerdict(const Json& report);

// Whether the last daemon died, and no other has started since.
bool DaemonIsDead(const Json& report);
// For a server that bypasses clogfs: the rest of a sentence that begins "To protect it, ".
std::string WayToProtect(const Json& status);

// Empty unless some process besides the server sees hidden mounts.
std::string ExposureWarning(const Json& status);

}  // namespace clogfs
