// A filesystem on a `clogfs-lab disk`, from power-on to power-off.
//
// The disk is a process of its own. One that served its own filesystem could never exit while one
// of its threads waited for that filesystem.

#pragma once

#include <chrono>
#include <memory>
#include <mutex>

#include "lab/rig.h"

namespace clogfs::lab {

// Throws a Problem if the program that makes this filesystem is missing.
void RequireMkfs(const std::string& filesystem);
// Makes a sparse image that holds an empty "ext4" or "xfs".
void MakeImage(const Path& image, const std::string& filesystem);
void CopyImage(const Path& from, const Path& to);

class LabDisk {
 public:
  struct Options {
    Path image;
    std::string filesystem;
    Path mount_point;
    uint64_t seed = 0;
    bool snapshot = false;  // Leaves the image as it is.
  };

  explicit LabDisk(const Options& options);
  // Unmounts. Nothing may still use the filesystem.
  ~LabDisk();

  // Sends one of the disk's commands, and returns the answer. Thread-safe, like the next two.
  std::string Command(const std::string& line);
  void SetFlushTime(std::chrono::microseconds time);
  // Already true when the first request fails for lack of power.
  bool PowerIsOff();

 private:
  // Empty if no line comes in time.
  std::optional<std::string> ReadLine(std::chrono::milliseconds timeout);
  std::string ReadAnswer();

  const Path mount_point_;
  std::string device_;
  std::mutex mutex_;
  Descriptor socket_;
  std::unique_ptr<Process> process_;
  bool power_off_ = false;
};

}  // namespace clogfs::lab
