// Sends lines to syslog or the journal, through /dev/log. Unlike syslog(3) it never waits: a line
// that finds no room is left out, and the next that arrives says so.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace clogfs {

class SystemLog {
 public:
  explicit SystemLog(const std::string& data_directory);

  // `severity` is one of syslog's, such as LOG_WARNING. Returns whether the line was taken. Only
  // one thread may call at a time.
  bool Send(int severity, std::string_view message);

 private:
  const std::string cluster_;
  uint64_t left_out_ = 0;
};

}  // namespace clogfs
