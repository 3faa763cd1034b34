// A stand-in for PostgreSQL, to time its system calls one by one.
//
// clogfs defers only the server's fsyncs. So the stand-in is a server by every sign that clogfs
// goes by: it runs as the owner in the data directory, writes postmaster.pid, reads and then writes
// pg_control, and has children do the work.

#pragma once

#include <chrono>
#include <functional>

#include "lab/bench/results.h"
#include "lab/bench/stage.h"

namespace clogfs::lab {

// Starts this many backends at the same moment, and returns what each measured.
std::vector<Samples> RunBackends(Stage& stage, size_t backends,
                                 const std::function<Samples(size_t backend)>& work);

// PostgreSQL's ways with an SLRU, call for call.
class SlruCalls {
 public:
  SlruCalls(const Stage& stage, Slru slru);

  // Pages are counted from the start of the SLRU.
  void WritePage(uint64_t page, bool with_fsync);
  void ReadPage(uint64_t page);
  void FsyncSegment(uint32_t segment) const;
  void FsyncDirectory() const;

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

}  // namespace clogfs::lab
