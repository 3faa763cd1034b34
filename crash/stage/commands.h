// Runs one of the user's commands, which may hang, flood a disk or leave processes behind.

#pragma once

#include <chrono>
#include <functional>

#include "rig/process.h"

namespace clogfs::crash {

struct Limits {
  // A recorded command may go on this many times as long, while it keeps writing.
  static constexpr int kTimesWhileWriting = 10;

  std::chrono::seconds timeout{};
  uint64_t most_bytes = 0;
};

inline constexpr const char* kHintOnPaths =
    "Commands run in $CRASH_DIR, and with --pg as an ordinary user. Name your files by full paths "
    "that this user can read.";

struct Ending {
  bool Failed() const { return !how.empty(); }

  std::string how;     // Such as "exited with 1". Empty for success.
  std::string hint;    // If it has met a limit.
  std::string output;  // The end of it.
};

// `bytes_recorded` is for a command whose files are being recorded. It is asked many times a
// second.
Ending RunWithin(const Limits& limits, const rig::Launch& launch,
                 const std::function<uint64_t()>& bytes_recorded = nullptr);

// These throw a Problem about `what`, such as "the workload". The second is for a PID namespace of
// one's own.
void RequireSuccess(const std::string& what, const Ending& ending);
void RequireNoProcessLeft(const std::string& what);

}  // namespace clogfs::crash
