#include "lab/soak/harm.h"

#include <fmt/core.h>

#include <sstream>

namespace clogfs::lab {

std::vector<std::string> SignsOfHarm(const nlohmann::json& first, const nlohmann::json& now,
                                     const std::string& daemon_log) {
  std::vector<std::string> signs;
  for (const char* key : {"keeper_pid", "worker_pid", "protected", "server_bypassing", "adoptions",
                          "pages_healed", "pages_lost", "copies_mended", "barriers_failed"}) {
    if (now.at(key) == first.at(key)) continue;
    signs.push_back(
        fmt::format("{} went from {} to {}", key, first.at(key).dump(), now.at(key).dump()));
  }
  // A refusal has no counter, but it is a warning.
  std::istringstream lines(daemon_log);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(" warning: ") != std::string::npos ||
        line.find(" error: ") != std::string::npos) {
      signs.push_back("the daemon logged: " + line);
    }
  }
  return signs;
}

}  // namespace clogfs::lab
