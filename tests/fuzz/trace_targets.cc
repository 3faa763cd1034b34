// The crash tester's trace, which may come from someone else's CI and is replayed as root.

#include "clogengine/base/encoding.h"
#include "crash/states/history.h"
#include "iosched/linux_disk.h"
#include "tests/fuzz/targets.h"

namespace clogfs::fuzz {
namespace {

using crash::Operation;

// An input is the number of operations (1), those, and then their data.
std::vector<Bytes> TraceSeeds() {
  Bytes operations;
  Bytes data;
  const auto add = [&](Operation::Kind kind, crash::NodeId node, const Bytes& payload) {
    Put(operations, Operation{kind, 0, node, 0, payload.size(), data.size()});
    data += payload;
  };
  const auto name = [&](Operation::Kind kind, crash::NodeId node, const crash::Entries& entries) {
    add(kind, node, crash::Encode(entries));
  };
  for (const crash::NodeId node : {1, 2, 3})
    add(Operation::kDescribe, node,
        crash::Encode(crash::Description{node < 3 ? mode_t{S_IFDIR} : mode_t{S_IFREG}}));
  name(Operation::kCreate, 2, {{1, "folder", 2}});
  name(Operation::kCreate, 3, {{2, "new", 3}});
  add(Operation::kWrite, 3, "text");
  add(Operation::kSync, 3, "");
  name(Operation::kRename, 3, {{2, "new", 0}, {1, "file", 3}});
  name(Operation::kRemove, 2, {{1, "folder", 0}});
  return {static_cast<char>(operations.size() / sizeof(Operation)) + operations + data};
}

std::unique_ptr<File> FileHolding(ByteView content) {
  std::unique_ptr<File> file = LinuxFileFrom(NewMemoryFile("trace"), "the trace");
  file->Write(0, content);
  return file;
}

void LoseEachName(const crash::History& history, crash::Position end) {
  for (const crash::NameChange& lost : history.changes()) {
    const std::vector<bool> survivors = history.Survivors(end, {&lost.position, 1});
    for (size_t i = 0; i < survivors.size(); ++i) {
      for (const size_t earlier : history.changes()[i].depends_on)
        Require(!survivors[i] || survivors.at(earlier), "no change outlives one that it needs");
    }
    for (const auto& [node, folder] : history.TreeOf(survivors)) {
      for (const auto& [name, inside] : folder) {
        Require(!name.empty() && name != "." && name != ".." && name.find('/') == Bytes::npos,
                "no name leads out of its folder");
        history.PathOf(inside, end);
      }
    }
  }
}

bool ReadTrace(ByteView input) try {
  Decoder parts(input);
  const crash::Position size = parts.Get<uint8_t>();
  const ByteView operations = parts.Take(size * sizeof(Operation));
  const crash::Trace trace({.end = size, .size = size, .actors = {"a process"}},
                           FileHolding(operations),
                           FileHolding(input.substr(1 + operations.size())));
  for (const crash::Model model : {crash::Model::kKill, crash::Model::kLinux, crash::Model::kPosix})
    LoseEachName(crash::History(trace, model), size);
  return true;
} catch (const Malformed&) {
  return false;
}

}  // namespace

Target CrashTraceTarget() { return {"crash_trace", TraceSeeds, ReadTrace}; }

}  // namespace clogfs::fuzz
