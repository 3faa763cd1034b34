// Names the program behind a request.

#pragma once

#include <fstream>
#include <map>

#include "clogengine/pg/process_title.h"
#include "crash/trace/trace_writer.h"

namespace clogfs::crash {

class Actors {
 public:
  explicit Actors(TraceWriter& trace) : trace_(trace) {}

  // A shell opens a file for the program that it is about to become. So the name is read anew for
  // each file, and each kind of operation on it.
  ActorId Of(pid_t thread, const Operation& operation) {
    if (known_.size() == kMostKnown) known_.clear();
    const auto [actor, is_new] = known_.try_emplace({thread, operation.node, operation.kind});
    if (is_new) actor->second = trace_.ActorNamed(NameOf(thread));
    return actor->second;
  }

 private:
  static constexpr size_t kMostKnown = 4096;

  // Only a server's title is read, since that waits for a lock which a request may hold.
  static std::string NameOf(pid_t thread) {
    if (thread == 0) return "a memory mapping";
    std::string name;
    std::getline(std::ifstream("/proc/" + std::to_string(thread) + "/comm"), name);
    if (name != "postgres") return name;
    const std::string role = RoleIn(ReadProcessTitle(thread));
    return role == "postgres" ? "the postmaster" : role == "autovacuum" ? role : "the " + role;
  }

  TraceWriter& trace_;
  std::map<std::tuple<pid_t, NodeId, Operation::Kind>, ActorId> known_;
};

}  // namespace clogfs::crash
