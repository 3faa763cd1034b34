// What `clogfs trace` says of an event. The keys are a promise to users.

#pragma once

#include <map>
#include <string>

#include "fusefs/report/event.h"

namespace clogfs {

// Describes one batch of events. It remembers processes' names, so it must not live long.
class TraceLines {
 public:
  explicit TraceLines(PostgresVersion version) : version_(version) {}

  // The text of one JSON object.
  std::string Describe(const Event& event);

 private:
  const std::string& NameOf(pid_t process);

  const PostgresVersion version_;
  std::map<pid_t, std::string> names_;
};

}  // namespace clogfs
