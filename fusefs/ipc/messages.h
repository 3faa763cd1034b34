// What the daemon's processes and its clients say to each other. Any answer may be a Problem
// instead. The two ends may be of different releases, so add fields, and never rename one.
#pragma once

#include <string>
#include <vector>

#include "fusefs/ipc/fields.h"

namespace clogfs {

// From a client. A survey has more fields, which survey_request.h names.
struct Request {
  static constexpr const char* kOptions = "lifetime";  // Answered with DaemonOptions.
  static constexpr const char* kStatus = "status";
  static constexpr const char* kSurvey = "survey";
  static constexpr const char* kTrace = "trace";
  static constexpr const char* kUnmount = "unmount";
  // The keeper answers this twice: with nothing, to ask for the same request with the program's
  // descriptor, and with Upgraded.
  static constexpr const char* kUpgrade = "upgrade";

  std::string command;
};
void Fields(Request& request, const auto& field) { field("command", request.command); }

struct UnmountReply {
  bool detached = true;  // Otherwise there is no keeper, and the client must do that.
  std::string failure;   // Of the last barrier.
};
void Fields(UnmountReply& reply, const auto& field) {
  field("detached", reply.detached);
  field("failure", reply.failure);
}

struct Upgraded {
  std::string from_version;
};
void Fields(Upgraded& upgraded, const auto& field) { field("from_version", upgraded.from_version); }

// From a worker to its keeper, and the first of them on to whoever started the daemon.
struct WorkerMessage {
  enum class Kind {
    kServing,    // Answered only while there are mounts to put in place.
    kMayDetach,  // Answered once the mounts have gone.
    kUpgrade,    // Comes with the client's connection.
    // For hidden mounts. Each is answered once it is done, unless the worker is replaced for it.
    kPlace,
    kWithdraw,
    kRenewFolders,
  };
  Kind kind = Kind::kServing;
  std::vector<std::string> said;  // What recovery had to say.
};
void Fields(WorkerMessage& message, const auto& field) {
  field("kind", message.kind);
  field("said", message.said);
}

}  // namespace clogfs
