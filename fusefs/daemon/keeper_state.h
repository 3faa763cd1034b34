// All that outlives any one of the daemon's processes. Each gets it through fork, and a new program
// through program_swap.h.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "clogengine/live/handover.h"
#include "fusefs/daemon/daemon_options.h"
#include "fusefs/daemon/launched_command.h"

namespace clogfs {

// Of the fields below, and of what is in their memory: SharedMemory, and each connection's nodes
// and requests. A program takes over only from a layout that it knows.
inline constexpr int kKeeperLayout = 2;

// One mount's FUSE connection, and what the kernel has said and been told on it.
struct Connection {
  std::optional<Slru> slru;  // Empty for the gate.
  Descriptor native;         // What the mount covers.
  Descriptor device;
  dev_t device_number = 0;
  // Files in memory.
  Descriptor init_request;
  Descriptor nodes;
  Descriptor requests;
};
void Fields(Connection& connection, const auto& field) {
  field("slru", connection.slru);
  field("native", connection.native);
  field("device", connection.device);
  field("device_number", connection.device_number);
  field("init_request", connection.init_request);
  field("nodes", connection.nodes);
  field("requests", connection.requests);
}

// The worker can write this, so the keeper does nothing as root on its word but unmount.
struct SharedMemory {
  Handover handover;
  std::atomic<uint64_t> heartbeat = 0;  // Goes up for as long as the worker is not hung.
  std::atomic<uint64_t> worker_restarts = 0;
  std::atomic<uint64_t> keeper_restarts = 0;
  std::atomic<uint64_t> upgrades = 0;
  std::atomic<pid_t> spare_pid = 0;
  std::atomic<bool> told_to_stop = false;
  std::atomic<bool> ended = false;  // No worker is to follow.
};
static_assert(sizeof(SharedMemory) == 164'008,
              "raise kKeeperLayout, and go on reading the old one");

struct KeeperState {
  // Maps `memory`, and starts looking for servers. Call it once the fields are set.
  void Open();
  void LookForServers();
  NativeFiles Files() const;

  Descriptor daemon_lock;  // First, so that it is the last to go.
  DaemonOptions options;
  std::string mount_source;
  Descriptor mount_namespace;  // None for our own.
  Descriptor host_namespace;   // The one that `run` has left.
  Descriptor depot;            // None if the mounts stand where they were made.
  Descriptor data;
  Descriptor data_as_mounted;  // Its paths lead into the mounts.
  Descriptor global;
  std::vector<Connection> connections;  // The gate is last.
  Descriptor abstract_socket;
  Descriptor memory;
  Descriptor worker_lock;
  std::optional<LaunchedCommand> launched;

  SharedMemory* shared = nullptr;
  std::unique_ptr<Servers> servers;
};
void Fields(KeeperState& kept, const auto& field) {
  field("daemon_lock", kept.daemon_lock);
  field("options", kept.options);
  field("mount_source", kept.mount_source);
  field("mount_namespace", kept.mount_namespace);
  field("host_namespace", kept.host_namespace);
  field("depot", kept.depot);
  field("data", kept.data);
  field("data_as_mounted", kept.data_as_mounted);
  field("global", kept.global);
  field("connections", kept.connections);
  field("abstract_socket", kept.abstract_socket);
  field("memory", kept.memory);
  field("worker_lock", kept.worker_lock);
  field("launched", kept.launched);
}

}  // namespace clogfs
