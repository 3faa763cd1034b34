// How commands reach the daemon. A client sends a Request and gets one reply.
//
// A socket file would stop tools that copy the data directory, so the daemon listens at an abstract
// address. That is known only within its network namespace, and anyone can take such a name, so:
//
// - The daemon announces its namespace and its address by the range of a lock on global/, which
//   every container that shares the folder can read. Root goes to that namespace.
// - A client that cannot go there listens at global/pgsql_tmp, for the moment that the daemon needs
//   to call it back.
// - Both ends check the other's user.
#pragma once

#include <array>
#include <optional>

#include "clogengine/pg/data_directory.h"
#include "fusefs/ipc/channel.h"

namespace clogfs {

// The announcement lasts while any process has a duplicate of `global`.
Descriptor ListenAndAnnounce(const DataDirectory& data, const Descriptor& global);

class ControlListener {
 public:
  ControlListener(const Descriptor& global, const Descriptor& socket);

  // To poll. Either may be -1, so Next must also be tried now and then.
  std::array<int, 2> fds() const { return {socket_.get(), callbacks_.get()}; }
  // Never waits. Empty unless there is a client, which is root or our own user.
  std::optional<Channel> Next();
  // For good, in all of the daemon's processes.
  void Close();

 private:
  const Descriptor& global_;
  const Descriptor& socket_;
  Descriptor callbacks_;
};

// The caller must hold the daemon lock.
void RemoveStaleSocket(const DataDirectory& data);

bool DaemonIsAnnounced(const DataDirectory& data);
bool DaemonIsAnnounced(const Descriptor& global);
// Enters the daemon's network namespace if it may. For a command that is about to give up root, and
// has no other use for the network.
void MoveNextToDaemon(const DataDirectory& data);
// Empty if no daemon can be reached.
std::optional<Channel> ConnectToDaemon(const DataDirectory& data);

}  // namespace clogfs
