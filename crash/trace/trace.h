// A recorded workload: three plain files in one folder. It is read in passing, and never held in
// memory.

#pragma once

#include <functional>
#include <memory>

#include "crash/trace/operation.h"
#include "iosched/disk.h"

namespace clogfs::crash {

inline constexpr const char* kManifestFile = "trace.json";
inline constexpr const char* kOperationsFile = "operations";
inline constexpr const char* kDataFile = "data";

struct Manifest {
  static constexpr int kFormat = 1;

  int format = kFormat;
  std::string bindir;  // Empty without PostgreSQL.
  bool with_clogfs = false;
  // The setup ends at `base`. The power can go from `start` to `end`, and all before is durable.
  // Between those and after them, the server starts and stops.
  Position base = 0;
  Position start = 0;
  Position end = 0;
  Position size = 0;
  uint64_t most_file_bytes = 0;  // That the recorded files held at one time.
  std::vector<std::string> actors;
  std::vector<std::string> warnings;
};

void Fields(Manifest& manifest, const auto& field) {
  field("format", manifest.format);
  field("bindir", manifest.bindir);
  field("with_clogfs", manifest.with_clogfs);
  field("base", manifest.base);
  field("start", manifest.start);
  field("end", manifest.end);
  field("size", manifest.size);
  field("most_file_bytes", manifest.most_file_bytes);
  field("actors", manifest.actors);
  field("warnings", manifest.warnings);
}

// Every call is thread-safe.
class Trace {
 public:
  using Visitor = std::function<void(Position, const Operation&)>;

  // Throws Malformed if the parts do not fit together.
  Trace(Manifest manifest, std::unique_ptr<File> operations, std::unique_ptr<File> data);
  static Trace Open(Directory& folder);

  const Manifest& manifest() const { return manifest_; }

  void Forward(Position begin, Position end, const Visitor& visit) const;
  void Backward(Position begin, Position end, const Visitor& visit) const;
  Operation At(Position position) const { return Load(position, position + 1).front(); }

  Bytes Read(uint64_t payload, uint64_t size) const;
  Bytes PayloadOf(const Operation& operation) const {
    return Read(operation.payload, operation.size);
  }
  const std::string& ActorOf(const Operation& operation) const {
    return manifest_.actors[operation.actor];
  }

 private:
  std::vector<Operation> Load(Position begin, Position end) const;

  Manifest manifest_;
  std::unique_ptr<File> operations_;
  std::unique_ptr<File> data_;
  uint64_t data_bytes_;
};

}  // namespace clogfs::crash
