#pragma once

#include <map>
#include <mutex>

#include "crash/trace/trace.h"

namespace clogfs::crash {

// Every call is thread-safe.
class TraceWriter {
 public:
  explicit TraceWriter(Directory& folder);

  // With a payload, the operation's size is that one's. Returns the point just after it.
  Position Append(Operation operation, ByteView payload = {});
  ActorId ActorNamed(const std::string& name);

  Position position() const;
  // Writes of zeros count too.
  uint64_t bytes_recorded() const;

  // Fills in the manifest's size and actors. Later operations are not kept.
  void Finish(Manifest manifest);

 private:
  void Flush();

  Directory& folder_;
  const std::unique_ptr<File> operations_;
  const std::unique_ptr<File> data_;

  mutable std::mutex mutex_;
  std::map<std::string, ActorId> actors_ = {{"a process", 0}};
  // What lies in no file yet.
  Bytes new_operations_;
  Bytes new_data_;
  Position position_ = 0;
  uint64_t data_bytes_ = 0;
  uint64_t zeros_ = 0;
  bool is_finished_ = false;
};

}  // namespace clogfs::crash
