// What the user has asked to have tested.

#pragma once

#include <chrono>
#include <optional>

#include "crash/stage/commands.h"
#include "rig/connection.h"
#include "rig/installation.h"

namespace clogfs::crash {

// PostgreSQL, if a server runs for each command.
struct ServerChoice {
  rig::Installation postgres;
  bool with_clogfs = false;
};

struct Script {
  rig::Path path;
  std::string text;
  bool expects_errors = false;
};

struct Experiment {
  std::optional<ServerChoice> server;
  rig::Settings settings;
  std::string setup;
  // One of these two.
  std::string workload;
  std::optional<Script> sql;
  std::string check;
  Limits limits;
};

// What was wrong in a state.
struct Failure {
  std::string source;  // "check", "server" or "data".
  std::string said;
};

void Fields(Failure& failure, const auto& field) {
  field("source", failure.source);
  field("said", failure.said);
}

}  // namespace clogfs::crash
