// The files as the workload sees them. Each change goes into the trace. Names and attributes are in
// memory, and each file's content is in a scratch file that is never synced.
//
// The kernel has checked types and permissions by the time a call gets here. Calls throw
// std::system_error, and are not thread-safe.

#pragma once

#include <map>
#include <unordered_map>

#include "crash/record/actors.h"
#include "crash/trace/open_files.h"
#include "rig/process.h"

namespace clogfs::crash {

class RecordedFiles {
 public:
  using Names = std::map<std::string, NodeId>;

  // Begins with $CRASH_DIR and $CRASH_MARKS, which belong to `owner`.
  RecordedFiles(TraceWriter& trace, rig::Path scratch, rig::User owner);

  // Whom the following changes are put down to. 0 is the kernel, writing a mapping out.
  void SetCaller(pid_t thread) { caller_ = thread; }

  // kNoNode if there is no such name.
  NodeId Find(NodeId folder, const std::string& name) const;
  const Names& List(NodeId folder) const { return nodes_.at(folder).names; }
  const FileStatus& Stat(NodeId node) const { return nodes_.at(node).status; }
  const std::string& TargetOf(NodeId node) const { return nodes_.at(node).target; }
  // The kernel's references, which keep a file that has lost its names.
  void Hold(NodeId node) { ++nodes_.at(node).holds; }
  void Release(NodeId node, uint64_t holds);

  NodeId Create(NodeId folder, const std::string& name, Description description);
  void Link(NodeId node, NodeId folder, const std::string& name);
  void Remove(NodeId folder, const std::string& name);
  void Rename(Entry from, Entry to, bool exchanges);
  void SetAttributes(NodeId node, const Attributes& attributes);

  Bytes Read(NodeId node, uint64_t offset, size_t size);
  void Write(NodeId node, uint64_t offset, ByteView data);
  void Zero(NodeId node, uint64_t offset, uint64_t size);
  void Resize(NodeId node, uint64_t size);
  void Sync(NodeId node) { Record({.kind = Operation::kSync, .node = node}); }

  uint64_t most_bytes() const { return most_bytes_; }

 private:
  struct Node {
    FileStatus status{};
    std::string target;
    Names names;
    uint64_t holds = 0;
  };

  NodeId Add(const Description& description);
  void Record(Operation operation, ByteView payload = {});
  void Describe(NodeId node);
  void Assign(Operation::Kind kind, NodeId node, const Entries& entries);
  void SetSize(NodeId node, uint64_t size);
  void RequireEmpty(NodeId node) const;
  rig::Path PathOf(NodeId node) const { return scratch_ / std::to_string(node); }

  TraceWriter& trace_;
  const rig::Path scratch_;
  Actors actors_{trace_};
  OpenFiles contents_{[this](NodeId node) { return PathOf(node).native(); }};
  std::unordered_map<NodeId, Node> nodes_;
  NodeId last_node_ = kNoNode;
  pid_t caller_ = 0;
  uint64_t bytes_ = 0;
  uint64_t most_bytes_ = 0;
};

}  // namespace clogfs::crash
