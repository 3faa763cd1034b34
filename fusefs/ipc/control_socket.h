// The socket through which commands reach the daemon. A client sends {"command": NAME} and gets one
// reply. It sits beside the state folder, because pg_rewind cannot empty a folder that holds one.

#pragma once

#include <optional>

#include "clogengine/pg/data_directory.h"
#include "fusefs/ipc/channel.h"

namespace clogfs {

class ControlListener {
 public:
  // The caller must hold the daemon lock, since this replaces any socket that is there.
  explicit ControlListener(const DataDirectory& data);
  ControlListener(const ControlListener&) = delete;
  ControlListener& operator=(const ControlListener&) = delete;
  ~ControlListener() { Remove(); }

  int fd() const { return socket_.get(); }
  // Empty unless the client is root or our own user.
  std::optional<Channel> Accept() const;
  // Listens anew if someone has deleted the socket.
  void Repair();
  void Remove();

 private:
  void Listen();

  const Descriptor global_;
  Descriptor socket_;
};

// The caller must hold the daemon lock.
void RemoveStaleSocket(const DataDirectory& data);

// Empty if no daemon listens.
std::optional<Channel> ConnectToDaemon(const DataDirectory& data);

}  // namespace clogfs
