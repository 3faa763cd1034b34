// Where one connection's requests lie until they are answered: in memory that outlives the worker.
//
// The kernel keeps a request pending for as long as anyone has the device open, and lets any holder
// answer. So each thread reads straight into a slot of its own, a request that is answered later is
// parked first, and the next worker asks the kernel which of them all are still pending.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "iosched/bytes.h"
#include "iosched/descriptor.h"

namespace clogfs {

inline constexpr size_t kMostWriteBytes = 128 * kKiB;

class RequestSlots {
 public:
  // No thread waits for a barrier on an fsync's behalf, so a few are enough for any number of
  // callers.
  static constexpr size_t kThreads = 4;
  // Keeps a parked request's place.
  using Ticket = std::shared_ptr<void>;

  struct Unanswered {
    std::array<bool, kThreads> in_slot{};
    std::vector<std::pair<Bytes, Ticket>> parked;
  };

  // `memory` is a file in memory, empty for a new connection. It stays mapped for good.
  explicit RequestSlots(Descriptor memory);

  std::span<char> Slot(size_t thread) const;
  // Call this once, before any slot is read into.
  Unanswered FindUnanswered(int device);
  Ticket Park(ByteView request);

 private:
  Ticket TicketFor(size_t cell);

  const Descriptor memory_;
  char* slots_;

  std::mutex mutex_;
  size_t cells_ = 0;
  std::vector<size_t> free_cells_;
};

// The request at the start of these bytes.
ByteView RequestIn(std::span<const char> bytes);

// True if the request is pending. It also tells the kernel to send no interrupts: we never act on
// one, and this is the answer to one that was never asked.
bool IsPending(int device, ByteView request);

}  // namespace clogfs
