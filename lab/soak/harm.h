// On a sound disk, clogfs should have nothing to heal, refuse or adopt.

#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace clogfs::lab {

// What went wrong between two of `clogfs status`'s reports, and in the daemon's log meanwhile.
std::vector<std::string> SignsOfHarm(const nlohmann::json& first, const nlohmann::json& now,
                                     const std::string& daemon_log);

}  // namespace clogfs::lab
