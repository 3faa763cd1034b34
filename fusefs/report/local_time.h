#pragma once

#include <ctime>

namespace clogfs {

// In this process's time zone.
inline std::tm LocalTimeOf(std::time_t time) {
  std::tm parts{};
  localtime_r(&time, &parts);
  return parts;
}

}  // namespace clogfs
