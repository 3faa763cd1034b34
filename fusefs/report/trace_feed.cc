#include "fusefs/report/trace_feed.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <utility>

#include "fusefs/ipc/channel.h"
#include "fusefs/report/trace_line.h"

namespace clogfs {
namespace {

constexpr size_t kMostReaders = 8;
constexpr size_t kQueuedEvents = 2048;
constexpr std::chrono::milliseconds kDeliveryInterval(5);
// With the longest path that a line can hold, a message still fits a Channel.
constexpr size_t kMessageBytes = 16 * kKiB;
// Below the kernel's default limit, so that room can be made for the last message.
constexpr int kSocketBufferBytes = 160 * kKiB;

void SetBuffer(const Descriptor& socket, int bytes) {
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
}

bool TrySend(const Descriptor& socket, const std::string& message) {
  return send(socket.get(), message.data(), message.size(), MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

bool Is(short state, const Descriptor& socket) {
  pollfd asked{socket.get(), POLLOUT, 0};
  return poll(&asked, 1, 0) > 0 && (asked.revents & state) != 0;
}

}  // namespace

void TraceFeed::AddReader(const Channel& client) {
  const std::lock_guard lock(readers_mutex_);
  Deliver();  // What is queued is from before this reader's time.
  if (readers_.size() == kMostReaders) {
    throw Problem("cannot start another trace", fmt::format("{} are running.", kMostReaders),
                  "End one of them first.");
  }
  Descriptor socket(Checked(fcntl(client.fd(), F_DUPFD_CLOEXEC, 0), "keep a client's socket"));
  SetBuffer(socket, kSocketBufferBytes);
  if (!has_readers_) {
    thread_ = std::jthread([this](const std::stop_token& stop) { RunWhileRead(stop); });
  }
  readers_.push_back({std::move(socket)});
  has_readers_ = true;
  client.Send({{"tracing", true}});
}

void TraceFeed::Finish() {
  thread_ = {};  // Stops it, and waits.
  const std::lock_guard lock(readers_mutex_);
  Deliver();
  for (const Reader& reader : readers_) {
    SetBuffer(reader.socket, 2 * kSocketBufferBytes);
    TrySend(reader.socket, JsonText({{"lost", reader.lost}, {"unmounted", true}}));
  }
  readers_.clear();
}

void TraceFeed::Offer(Event event) {
  const std::lock_guard lock(queue_mutex_);
  if (queue_.size() < kQueuedEvents) {
    queue_.push_back(std::move(event));
  } else {
    ++overflow_;
  }
}

void TraceFeed::RunWhileRead(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::this_thread::sleep_for(kDeliveryInterval);
    const std::lock_guard lock(readers_mutex_);
    Deliver();
    if (!readers_.empty()) continue;
    has_readers_ = false;
    return;
  }
}

void TraceFeed::Deliver() {
  batch_.clear();
  batch_.reserve(kQueuedEvents);
  uint64_t overflow = 0;
  {
    const std::lock_guard lock(queue_mutex_);
    batch_.swap(queue_);
    overflow = std::exchange(overflow_, 0);
  }
  readers_.remove_if([](const Reader& reader) { return Is(POLLHUP | POLLERR, reader.socket); });

  // Nothing is formatted for a reader that has no room.
  TraceLines lines(version_);
  for (Reader& reader : readers_) {
    size_t sent = 0;
    while ((sent < batch_.size() || reader.lost > 0) && Is(POLLOUT, reader.socket)) {
      std::string text;
      size_t end = sent;
      for (; end < batch_.size() && text.size() < kMessageBytes; ++end) {
        text += (end > sent ? "," : "") + lines.Describe(batch_[end]);
      }
      const std::string message = fmt::format(R"({{"lost":{},"lines":[{}]}})", reader.lost, text);
      if (!TrySend(reader.socket, message)) break;
      reader.lost = 0;
      sent = end;
    }
    reader.lost += batch_.size() - sent + overflow;
  }
}

}  // namespace clogfs
