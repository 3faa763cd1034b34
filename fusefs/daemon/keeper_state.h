// What the keeper holds so that it outlives a worker. Each worker gets it through fork.

#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "clogengine/host/surroundings.h"
#include "clogengine/live/handover.h"
#include "clogengine/pg/data_directory.h"
#include "iosched/descriptor.h"

namespace clogfs {

// One mount's FUSE connection, and what the kernel has been told on it. The files are in memory.
struct Connection {
  Connection(std::optional<Slru> its_slru, Descriptor its_device);

  // Has the kernel send again the requests that were read and not answered. False if it cannot:
  // that takes Linux 6.9.
  bool Resend() const;

  std::optional<Slru> slru;  // Empty for the gate.
  Descriptor device;
  std::shared_ptr<File> init_request;
  std::shared_ptr<File> nodes;
};

struct SharedMemory {
  Handover handover;
  std::atomic<uint64_t> heartbeat = 0;  // Goes up for as long as the worker is not hung.
};

struct KeeperState {
  explicit KeeperState(NativeFiles its_files);

  NativeFiles files;
  std::vector<Connection> connections;
  // Made while the paths are known to lead into the mounts. Later they may lead anywhere.
  std::unique_ptr<Servers> servers;
  std::shared_ptr<SharedMemory> shared;
  uint64_t worker_restarts = 0;
  std::string last_death;  // Of a worker, for the log.
};

}  // namespace clogfs
