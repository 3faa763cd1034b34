#include "crash/record/recorded_files.h"

#include <unistd.h>

#include <climits>

#include "clogengine/pg/page_content.h"
#include "crash/stage/stage.h"

namespace clogfs::crash {
namespace {

constexpr blksize_t kPreferredBytes = 4096;

timespec Now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return now;
}

}  // namespace

RecordedFiles::RecordedFiles(TraceWriter& trace, rig::Path scratch, rig::User owner)
    : trace_(trace), scratch_(std::move(scratch)) {
  create_directory(scratch_);
  const NodeId root = Add({S_IFDIR | 0755, owner.uid, owner.gid});
  ++nodes_[root].status.st_nlink;
  Create(root, kFolderName, {S_IFDIR | 0755, owner.uid, owner.gid});
  Create(root, kMarksName, {S_IFREG | 0666, owner.uid, owner.gid});
}

void RecordedFiles::Record(Operation operation, ByteView payload) {
  operation.actor = actors_.Of(caller_, operation);
  trace_.Append(operation, payload);
}

void RecordedFiles::Describe(NodeId node) {
  const FileStatus& status = Stat(node);
  trace_.Append({.kind = Operation::kDescribe, .node = node},
                Encode(Description{status.st_mode, status.st_uid, status.st_gid, TargetOf(node)}));
}

NodeId RecordedFiles::Add(const Description& description) {
  Node& node = nodes_[++last_node_];
  node.target = description.target;
  node.status.st_ino = last_node_;
  node.status.st_mode = description.mode;
  node.status.st_uid = description.owner;
  node.status.st_gid = description.group;
  node.status.st_size = static_cast<off_t>(description.target.size());
  node.status.st_blksize = kPreferredBytes;
  node.status.st_atim = node.status.st_mtim = node.status.st_ctim = Now();
  Describe(last_node_);
  return last_node_;
}

NodeId RecordedFiles::Find(NodeId folder, const std::string& name) const {
  if (name.size() > NAME_MAX) ThrowErrno(ENAMETOOLONG, "look up", name);
  const auto found = List(folder).find(name);
  return found != List(folder).end() ? found->second : kNoNode;
}

void RecordedFiles::Release(NodeId node, uint64_t holds) {
  Node& one = nodes_.at(node);
  one.holds -= std::min(one.holds, holds);
  if (one.holds > 0 || one.status.st_nlink > 0) return;
  if (S_ISREG(one.status.st_mode)) {
    bytes_ -= one.status.st_size;
    contents_.Close(node);
    unlink(PathOf(node).c_str());
  }
  nodes_.erase(node);
}

// A folder counts one link, which tells programs that nothing follows from the number.
void RecordedFiles::Assign(Operation::Kind kind, NodeId node, const Entries& entries) {
  const auto is_fixed = [](const Entry& entry) { return entry.folder == kRootNode; };
  if (node > kMarksNode || kind != Operation::kCreate) {
    if (std::ranges::any_of(entries, is_fixed)) ThrowErrno(EPERM, "change", kRoot.native());
  }
  Record({.kind = kind, .node = node}, Encode(entries));
  std::vector<NodeId> formers;
  for (const auto& [folder, name, named] : entries) {
    if (const NodeId former = Find(folder, name)) formers.push_back(former);
    Node& parent = nodes_.at(folder);
    parent.status.st_mtim = parent.status.st_ctim = Now();
    if (named == kNoNode) {
      parent.names.erase(name);
      continue;
    }
    parent.names[name] = named;
    ++nodes_.at(named).status.st_nlink;
    nodes_.at(named).status.st_ctim = parent.status.st_ctim;
  }
  for (const NodeId former : formers) {
    --nodes_.at(former).status.st_nlink;
    Release(former, 0);
  }
}

NodeId RecordedFiles::Create(NodeId folder, const std::string& name, Description description) {
  if (S_ISCHR(description.mode) || S_ISBLK(description.mode)) ThrowErrno(EPERM, "create", name);
  if (Find(folder, name) != kNoNode) ThrowErrno(EEXIST, "create", name);
  if ((Stat(folder).st_mode & S_ISGID) != 0) description.group = Stat(folder).st_gid;
  const NodeId node = Add(description);
  Assign(Operation::kCreate, node, {{folder, name, node}});
  return node;
}

void RecordedFiles::Link(NodeId node, NodeId folder, const std::string& name) {
  Assign(Operation::kLink, node, {{folder, name, node}});
}

void RecordedFiles::RequireEmpty(NodeId node) const {
  if (node != kNoNode && !List(node).empty()) ThrowErrno(ENOTEMPTY, "remove a folder");
}

void RecordedFiles::Remove(NodeId folder, const std::string& name) {
  const NodeId node = Find(folder, name);
  RequireEmpty(node);
  Assign(Operation::kRemove, node, {{folder, name, kNoNode}});
}

void RecordedFiles::Rename(Entry from, Entry to, bool exchanges) {
  const NodeId replaced = Find(to.folder, to.name);
  if (!exchanges) RequireEmpty(replaced);
  to.node = Find(from.folder, from.name);
  from.node = exchanges ? replaced : kNoNode;
  Assign(Operation::kRename, to.node, {from, to});
}

void RecordedFiles::SetAttributes(NodeId node, const Attributes& attributes) {
  FileStatus& status = nodes_.at(node).status;
  status.st_ctim = Now();
  if (attributes.mode) status.st_mode = (status.st_mode & S_IFMT) | *attributes.mode;
  status.st_uid = attributes.owner.value_or(status.st_uid);
  status.st_gid = attributes.group.value_or(status.st_gid);
  if (attributes.mode || attributes.owner || attributes.group) Describe(node);
  if (!attributes.times) return;
  for (const auto& [time, wanted] : {std::pair{&status.st_atim, attributes.times->front()},
                                     {&status.st_mtim, attributes.times->back()}}) {
    if (wanted.tv_nsec != UTIME_OMIT) *time = wanted.tv_nsec == UTIME_NOW ? status.st_ctim : wanted;
  }
}

void RecordedFiles::SetSize(NodeId node, uint64_t size) {
  FileStatus& status = nodes_.at(node).status;
  bytes_ += size - status.st_size;
  most_bytes_ = std::max(most_bytes_, bytes_);
  status.st_size = static_cast<off_t>(size);
  status.st_blocks = static_cast<blkcnt_t>((size + S_BLKSIZE - 1) / S_BLKSIZE);
  status.st_mtim = status.st_ctim = Now();
}

// The scratch file may end early, where only zeros follow.
Bytes RecordedFiles::Read(NodeId node, uint64_t offset, size_t size) {
  const uint64_t end = Stat(node).st_size;
  size = std::min(size, end - std::min(end, offset));
  Bytes content = contents_.Of(node).Read(offset, size);
  content.resize(size);
  return content;
}

void RecordedFiles::Write(NodeId node, uint64_t offset, ByteView data) {
  if (IsBlank(data)) return Zero(node, offset, data.size());
  contents_.Of(node).Write(offset, data);
  Record({.kind = Operation::kWrite, .node = node, .offset = offset}, data);
  SetSize(node, std::max<uint64_t>(Stat(node).st_size, offset + data.size()));
}

void RecordedFiles::Zero(NodeId node, uint64_t offset, uint64_t size) {
  const uint64_t old_size = Stat(node).st_size;
  for (uint64_t at = offset, end = std::min(old_size, offset + size); at < end; at += kMiB)
    contents_.Of(node).Write(at, Bytes(std::min(kMiB, end - at), '\0'));
  Record({.kind = Operation::kZero, .node = node, .offset = offset, .size = size});
  SetSize(node, std::max(old_size, offset + size));
}

void RecordedFiles::Resize(NodeId node, uint64_t size) {
  if (size != static_cast<uint64_t>(Stat(node).st_size)) {
    contents_.Of(node).Truncate(size);
    Record({.kind = Operation::kResize, .node = node, .offset = size});
  }
  SetSize(node, size);
}

}  // namespace clogfs::crash
