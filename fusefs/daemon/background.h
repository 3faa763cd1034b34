// What a process does to itself before it works in the background.
#pragma once

namespace clogfs {

// Otherwise one of our own descriptors would take a closed stream's number, and be silenced.
void FillClosedStandardStreams();
void SilenceStandardStreams();
// Children inherit this. Without CAP_SYS_RESOURCE the kernel says no, and nothing changes.
void AskToBeSparedByTheOomKiller();

}  // namespace clogfs
