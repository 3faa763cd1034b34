#pragma once

#include <string>

#include "fusefs/ipc/channel.h"

namespace clogfs {

// A status report, for people.
std::string StatusText(const Json& report);

}  // namespace clogfs
