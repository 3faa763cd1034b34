// One JSON message at a time over a local socket: between the daemon's processes, and between the
// daemon and the commands that talk to it.

#pragma once

#include <chrono>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "clogengine/base/problem.h"
#include "iosched/descriptor.h"

namespace clogfs {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8, as a path may hold, become U+FFFD.
std::string JsonText(const Json& value, int indent = -1);

class Channel {
 public:
  static constexpr std::chrono::milliseconds kForever{-1};

  struct Enclosures {
    Descriptor file;
    std::optional<uid_t> sender;  // From the kernel, after AskWhoSends.
  };

  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}
  static std::pair<Channel, Channel> Pair();

  // Does nothing if the other end has gone.
  void Send(const Json& message, int enclosed_fd = -1) const;
  // Makes the other end's Receive throw.
  void SendProblem(const Problem& problem) const;
  // Empty if the other end has gone or stays silent.
  std::optional<Json> Receive(std::chrono::milliseconds timeout,
                              Enclosures* enclosed = nullptr) const;
  // False if the other end is there and stays silent.
  bool Await(std::chrono::milliseconds timeout) const;
  void AskWhoSends() const;
  // For one of a pair: the process that made it.
  pid_t Maker() const;

  int fd() const { return socket_.get(); }
  Descriptor Duplicate() const { return socket_.Duplicate(); }
  void Close() { socket_.Close(); }

 private:
  Descriptor socket_;
};

}  // namespace clogfs
