#pragma once

namespace clogfs {

// For a unit with Type=notify. Does nothing unless NOTIFY_SOCKET is set.
void TellSystemdReady();

}  // namespace clogfs
