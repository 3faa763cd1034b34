#include "clogengine/audit/evidence/scratch.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "clogengine/base/problem.h"

namespace clogfs {
namespace {

constexpr uint64_t kScratchExtentBytes = 64 * kMiB;
constexpr uint64_t kMostScratchResident = 48 * kMiB;
// The largest page that a processor may have.
constexpr uint64_t kScratchAlignment = 64 * kKiB;

Problem NoScratch(int error) {
  return Problem(
      fmt::format("cannot keep notes in a temporary file in {:?}", TemporaryFolder()),
      std::string(std::strerror(error)) + ".",
      "Set TMPDIR to a folder with room, in which the data directory's owner may write.");
}

}  // namespace

// Unlike /tmp, the default is hardly ever in memory.
std::string TemporaryFolder() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
}

Scratch::~Scratch() {
  for (char* block : on_heap_) std::free(block);
  for (char* extent : extents_) munmap(extent, kScratchExtentBytes);
}

Scratch::Block Scratch::Allocate(size_t bytes) {
  if (bytes <= heap_left_) {
    heap_left_ -= bytes;
    char*& block = on_heap_.emplace_back();
    block = static_cast<char*>(std::calloc(std::max<size_t>(bytes, 1), 1));
    if (block == nullptr) throw std::bad_alloc();
    return {block};
  }
  bytes = (bytes + kScratchAlignment - 1) / kScratchAlignment * kScratchAlignment;
  if (bytes > extent_left_) Grow();
  spilled_.push_back({extents_.back() + (kScratchExtentBytes - extent_left_), bytes});
  extent_left_ -= bytes;
  return {spilled_.back().data, spilled_.size()};
}

// The room is taken first, since a full disk would otherwise show as SIGBUS.
void Scratch::Grow() {
  if (!file_) {
    std::string path = TemporaryFolder() + "/clogfs-notes-XXXXXX";
    file_ = Descriptor(mkostemp(path.data(), O_CLOEXEC));
    if (!file_) throw NoScratch(errno);
    unlink(path.c_str());
  }
  const auto offset = static_cast<off_t>(extents_.size() * kScratchExtentBytes);
  if (const int error = posix_fallocate(file_.get(), offset, kScratchExtentBytes)) {
    throw NoScratch(error);
  }
  void* extent =
      mmap(nullptr, kScratchExtentBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), offset);
  if (extent == MAP_FAILED) throw NoScratch(errno);
  extents_.push_back(static_cast<char*>(extent));
  extent_left_ = kScratchExtentBytes;
}

// What is let go stays in the file, and comes back when it is next touched.
void Scratch::BringIn(size_t index) {
  if (resident_bytes_ + spilled_[index].bytes > kMostScratchResident) {
    for (const size_t old : resident_) spilled_[old].resident = false;
    for (char* extent : extents_) madvise(extent, kScratchExtentBytes, MADV_DONTNEED);
    resident_.clear();
    resident_bytes_ = 0;
  }
  spilled_[index].resident = true;
  resident_.push_back(index);
  resident_bytes_ += spilled_[index].bytes;
}

}  // namespace clogfs
