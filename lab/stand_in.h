// A stand-in for PostgreSQL, to time and count its system calls one by one.
//
// clogfs defers only the server's fsyncs. So the stand-in is a server by every sign that clogfs
// goes by: it runs as the owner in the data directory, writes postmaster.pid, reads and then writes
// pg_control, and has children do the work.

#pragma once

#include <chrono>
#include <functional>
#include <vector>

#include "clogengine/pg/segment.h"
#include "lab/rig.h"

namespace clogfs::lab {

using Samples = std::vector<double>;

// Starts this many backends at the same moment, and returns what each measured.
std::vector<Samples> RunBackends(const Path& data, size_t backends,
                                 const std::function<Samples(size_t backend)>& work);

// As at the end of a checkpoint, though with the same image.
void RewriteControlFile();

// PostgreSQL's ways with an SLRU, call for call.
class SlruCalls {
 public:
  // For a backend. Without `fsyncs` it is as with fsync = off.
  explicit SlruCalls(const Path& folder, bool fsyncs = true);

  // Pages are counted from the start of the SLRU.
  void WritePage(uint64_t page, bool with_fsync);
  void ReadPage(uint64_t page);
  void FsyncSegment(uint32_t segment) const;
  void FsyncDirectory() const;
  // In ascending order.
  std::vector<uint32_t> ListSegments() const;
  void RemoveSegment(uint32_t segment) const;

 private:
  std::string PathOf(uint32_t segment) const;
  void Fsync(const Descriptor& file) const;

  const std::string folder_;
  const bool fsyncs_;
  Bytes page_;
};

template <typename Action>
double MicrosecondsFor(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

// Calls `action` with 0, 1, 2... for this long, and returns the time that each call took.
inline Samples TimeFor(std::chrono::milliseconds duration,
                       const std::function<void(uint64_t)>& action) {
  using std::chrono::steady_clock;
  Samples times;
  for (const auto end = steady_clock::now() + duration; steady_clock::now() < end;) {
    times.push_back(MicrosecondsFor([&] { action(times.size()); }));
  }
  return times;
}

}  // namespace clogfs::lab
