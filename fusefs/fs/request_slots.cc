#include "fusefs/fs/request_slots.h"

#include <linux/fuse.h>
#include <sys/mman.h>
#include <unistd.h>

#include <set>

#include "clogengine/base/encoding.h"

namespace clogfs {
namespace {

// The kernel hands a request only to a reader with room for the largest write and its headers.
constexpr size_t kSlotSize = kMostWriteBytes + 4 * kKiB;
constexpr size_t kAllSlotsSize = RequestSlots::kThreads * kSlotSize;
// For a name and a symlink's target. The file is sparse, so most take one page.
constexpr size_t kCellSize = 8 * kKiB;

off_t OffsetOfCell(size_t cell) { return static_cast<off_t>(kAllSlotsSize + cell * kCellSize); }

uint64_t IdOf(ByteView request) { return GetAt<fuse_in_header>(request, 0).unique; }

}  // namespace

ByteView RequestIn(std::span<const char> bytes) {
  const ByteView all(bytes.data(), bytes.size());
  return all.substr(0, std::max<size_t>(GetAt<fuse_in_header>(all, 0).len, sizeof(fuse_in_header)));
}

bool IsPending(int device, ByteView request) {
  constexpr uint64_t kInterruptOf = 1;
  const fuse_out_header reply{
      .len = sizeof reply, .error = -ENOSYS, .unique = IdOf(request) | kInterruptOf};
  return write(device, &reply, sizeof reply) > 0;
}

RequestSlots::RequestSlots(Descriptor memory) : memory_(std::move(memory)) {
  const off_t size = Checked(lseek(memory_.get(), 0, SEEK_END), "measure the requests' memory");
  if (size == 0) Checked(ftruncate(memory_.get(), kAllSlotsSize), "make room for requests");
  while (OffsetOfCell(cells_) < size) ++cells_;
  void* mapped = mmap(nullptr, kAllSlotsSize, PROT_READ | PROT_WRITE, MAP_SHARED, memory_.get(), 0);
  if (mapped == MAP_FAILED) ThrowErrno(errno, "map the requests' memory");
  slots_ = static_cast<char*>(mapped);
  // If a worker is killed while the kernel faults in its buffer, that request fails. Where locking
  // is not allowed, touching each page leaves only swap to cause that.
  mlock(slots_, kAllSlotsSize);
  for (size_t at = 0; at < kAllSlotsSize; at += 4 * kKiB) {
    volatile char& byte = slots_[at];
    const char value = byte;
    byte = value;
  }
}

std::span<char> RequestSlots::Slot(size_t thread) const {
  return {slots_ + thread * kSlotSize, kSlotSize};
}

RequestSlots::Unanswered RequestSlots::FindUnanswered(int device) {
  std::set<uint64_t> seen;
  const auto is_new_and_pending = [&](ByteView request) {
    return seen.insert(IdOf(request)).second && IsPending(device, request);
  };
  // The slots come first: a request that was being parked is whole only there.
  Unanswered unanswered;
  for (size_t thread = 0; thread < kThreads; ++thread) {
    unanswered.in_slot.at(thread) = is_new_and_pending(RequestIn(Slot(thread)));
  }
  for (size_t cell = 0; cell < cells_; ++cell) {
    Bytes stored(kCellSize, '\0');
    Checked(pread(memory_.get(), stored.data(), stored.size(), OffsetOfCell(cell)),
            "read a parked request");
    Ticket ticket = TicketFor(cell);
    const ByteView request = RequestIn(stored);
    if (is_new_and_pending(request)) unanswered.parked.emplace_back(request, std::move(ticket));
  }
  return unanswered;
}

RequestSlots::Ticket RequestSlots::TicketFor(size_t cell) {
  return {nullptr, [this, cell](void*) {
            const std::lock_guard lock(mutex_);
            free_cells_.push_back(cell);
          }};
}

RequestSlots::Ticket RequestSlots::Park(ByteView request) {
  std::unique_lock lock(mutex_);
  if (free_cells_.empty()) free_cells_.push_back(cells_++);
  const size_t cell = free_cells_.back();
  free_cells_.pop_back();
  lock.unlock();
  // Out of memory, it is better answered and not kept than failed.
  std::ignore = pwrite(memory_.get(), request.data(), std::min(request.size(), kCellSize),
                       OffsetOfCell(cell));
  return TicketFor(cell);
}

}  // namespace clogfs
