// Passing the daemon's state to another clogfs program, for an upgrade.
//
// The keeper first runs the new program as a worker, which replaces the old one. Only once that
// serves does the keeper turn into the new program itself, keeping its PID and its children. Until
// then a failure leaves the old keeper, and after that, the old spare.
#pragma once

#include "fusefs/daemon/keeper_state.h"
#include "fusefs/ipc/channel.h"

namespace clogfs {

// The hidden command that a new program is run with. Its option names a file in memory.
inline constexpr const char* kTakeOverCommand = "take-over";
inline constexpr const char* kTakeOverOption = "--state-fd";

// Which process the new program is to be.
struct Role {
  bool is_keeper = false;
  Descriptor channel;  // Between the keeper and the worker.
  // For a keeper.
  pid_t worker = 0;
  pid_t spare = 0;
  Descriptor client;
  std::string from_version = CLOGFS_VERSION;
};
void Fields(Role& role, const auto& field) {
  field("is_keeper", role.is_keeper);
  field("channel", role.channel);
  field("worker", role.worker);
  field("spare", role.spare);
  field("client", role.client);
  field("from_version", role.from_version);
}

// Asks the client for its program. Throws a Problem unless the kernel says that the one who sent it
// has our own rights.
Descriptor ReceiveProgram(const Channel& client);

// Throws if the program cannot be run.
[[noreturn]] void BecomeProgram(const Descriptor& program, const KeeperState& kept,
                                const Role& role);

// In the new program. `role` is read first, so that a failure can be reported through it.
void Inherit(const Descriptor& state, Role& role, KeeperState& kept);

}  // namespace clogfs
