// The framing of PostgreSQL's protocol, over a local socket. libpq cannot relay a session, and
// would have the portable packages ship OpenSSL and Kerberos.

#pragma once

#include <chrono>
#include <filesystem>
#include <optional>

#include "iosched/bytes.h"
#include "iosched/descriptor.h"

namespace clogfs::rig {

inline constexpr const char* kPort = "5432";  // Only names the socket: nothing listens on TCP.

struct Message {
  static constexpr char kStartup = '\0';  // A client's first, which has no type on the wire.

  char type = kStartup;
  Bytes body;
};

// One thread may send while another receives.
class Wire {
 public:
  static constexpr std::chrono::milliseconds kForever{-1};

  // These two throw std::system_error.
  static Wire ConnectTo(const std::filesystem::path& socket_folder);
  static Descriptor ListenIn(const std::filesystem::path& socket_folder);

  explicit Wire(Descriptor socket) : socket_(std::move(socket)) {}

  // Does nothing if the other end has gone.
  void Send(const Message& message) const;
  // Empty if the other end has gone. Throws ETIMEDOUT if it stays silent.
  std::optional<Message> Receive(std::chrono::milliseconds patience = kForever);
  std::optional<Message> ReceiveStartup();

  bool OtherEndHasGone() const;
  // The other end's next Receive is empty.
  void Finish() const;

 private:
  std::optional<Message> ReceiveAfter(size_t type_bytes, std::chrono::milliseconds patience);
  bool Fill(size_t bytes, std::chrono::milliseconds patience);

  Descriptor socket_;
  Bytes received_;
  size_t taken_ = 0;
};

// Takes a string and its terminator from the front of `body`.
std::string TakeString(ByteView& body);

}  // namespace clogfs::rig
