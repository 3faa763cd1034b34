// The socket through which commands reach the daemon. A client sends a Request and gets one reply.
//
// It has two addresses. One is a file beside the state folder, which any container that shares the
// data directory can reach. The other is abstract: it needs no room, cannot be deleted, and goes on
// listening between two workers. Anyone can take such a name, so both ends check the other's user.
#pragma once

#include <array>
#include <optional>

#include "clogengine/pg/data_directory.h"
#include "fusefs/ipc/channel.h"

namespace clogfs {

// No descriptor if the name is taken.
Descriptor ListenAtAbstractAddress(const DataDirectory& data);

class ControlListener {
 public:
  // The caller must hold the daemon lock, since this replaces any socket file that is there.
  ControlListener(const Descriptor& global, const Descriptor& abstract);
  ControlListener(const ControlListener&) = delete;
  ControlListener& operator=(const ControlListener&) = delete;
  ~ControlListener() { RemoveFile(); }

  // Either may be -1.
  std::array<int, 2> fds() const { return {file_.get(), abstract_.get()}; }
  // Empty unless the client is root or our own user.
  static std::optional<Channel> Accept(int fd);
  // Makes the file anew if it is missing. Throws if it cannot be made.
  void Repair();
  // For good, in all of the daemon's processes.
  void Remove();

 private:
  void Listen();
  void RemoveFile();

  const Descriptor& global_;
  const Descriptor& abstract_;
  Descriptor file_;
};

// The caller must hold the daemon lock.
void RemoveStaleSocket(const DataDirectory& data);

// Empty if no daemon listens.
std::optional<Channel> ConnectToDaemon(const DataDirectory& data);

}  // namespace clogfs
