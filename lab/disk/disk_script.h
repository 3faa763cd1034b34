// The commands that `clogfs-lab disk` reads, one a line.

#pragma once

#include <string>

#include "lab/disk/volatile_disk.h"

namespace clogfs::lab {

inline constexpr const char* kDiskCommands =
    "Commands, read from standard input:\n"
    "  cut                         cut the power now\n"
    "  cut write|flush|any N       cut it at the Nth such request; may go on with one of\n"
    "      after-bytes HEX           counting from the first write that holds these bytes\n"
    "      after-sector HEX          ... that has a sector which starts with them\n"
    "      while-syncing PID         counting only while that process waits for a sync\n"
    "  fail read|write|flush N     answer the next N such requests with EIO\n"
    "  flush-us N                  set how long a flush takes\n"
    "  read-us N                   set how long a read takes\n"
    "  count read|write|flush      print how many such requests there have been\n"
    "Each is answered with \"ok\", a number, or \"error: ...\". A cut prints \"power off\".";

// Returns the answer.
std::string RunDiskCommand(VolatileDisk& disk, const std::string& line);

// The form that commands take bytes in.
std::string Hex(ByteView bytes);

}  // namespace clogfs::lab
