#include "fusefs/fs/node_table.h"

#include <climits>

#include "clogengine/base/encoding.h"
#include "iosched/descriptor.h"

namespace clogfs {
namespace {

struct Slot {
  uint64_t lookups;  // 0 for a free slot.
  NodeId parent;
  bool is_directory;
  std::array<char, NAME_MAX + 1> name;
};

// No slot crosses a page, so a kill cannot tear the write of one.
constexpr uint64_t kSlotBytes = 512;

}  // namespace

NodeTable::NodeTable(std::shared_ptr<File> slots) : slots_(std::move(slots)) {
  while (true) {
    const Bytes stored = slots_->Read((last_id_ + 1) * kSlotBytes, sizeof(Slot));
    if (stored.empty()) return;
    const auto slot = GetAt<Slot>(stored, 0);
    ++last_id_;
    if (slot.lookups == 0) {
      free_ids_.push_back(last_id_);
      continue;
    }
    nodes_[last_id_] = {{slot.parent, slot.name.data()}, slot.is_directory, slot.lookups};
    nodes_[last_id_].transfers = slot.is_directory ? 0 : 1;  // The last worker may have made some.
    if (slot.parent != 0) named_[nodes_[last_id_].key] = last_id_;
  }
}

void NodeTable::Save(NodeId id, const Node& node) const {
  Slot slot{node.lookups, node.key.first, node.is_directory, {}};
  node.key.second.copy(slot.name.data(), NAME_MAX);
  slots_->Write(id * kSlotBytes, {reinterpret_cast<const char*>(&slot), sizeof slot});
}

std::string NodeTable::PathOf(NodeId node) const {
  if (node == kRoot) return ".";
  const auto found = nodes_.find(node);
  if (found == nodes_.end()) ThrowErrno(ENOENT, "find a file that was removed");
  return PathOf(found->second.key);
}

std::string NodeTable::PathOf(const Key& key) const {
  return key.first == kRoot ? key.second : PathOf(key.first) + "/" + key.second;
}

NodeTable::Place NodeTable::Find(NodeId node) const {
  const std::lock_guard lock(mutex_);
  return PlaceOf(node);
}

NodeTable::Place NodeTable::PlaceOf(NodeId node) const {
  const auto found = nodes_.find(node);
  if (found != nodes_.end() && found->second.orphan) return {"", found->second.orphan};
  return {PathOf(node), nullptr};
}

bool NodeTable::IsGone(NodeId node) const {
  const std::lock_guard lock(mutex_);
  const auto found = nodes_.find(node);
  return found != nodes_.end() && found->second.key.first == 0 && !found->second.orphan;
}

std::string NodeTable::ChildPath(NodeId parent, const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return PathOf(Key(parent, name));
}

NodeId NodeTable::Remember(NodeId parent, const std::string& name, bool is_directory) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = named_.try_emplace({parent, name});
  if (is_new) {
    if (free_ids_.empty()) free_ids_.push_back(++last_id_);
    entry->second = free_ids_.back();
    free_ids_.pop_back();
    nodes_[entry->second] = {entry->first, is_directory};
  }
  Node& node = nodes_.at(entry->second);
  ++node.lookups;
  Save(entry->second, node);
  return entry->second;
}

void NodeTable::Forget(NodeId node, uint64_t lookups) {
  const std::lock_guard lock(mutex_);
  const auto found = nodes_.find(node);
  if (found == nodes_.end()) return;
  found->second.lookups -= lookups;
  Save(node, found->second);
  if (found->second.lookups > 0) return;
  named_.erase(found->second.key);
  nodes_.erase(found);
  free_ids_.push_back(node);
}

void NodeTable::TakeName(const Key& key, std::shared_ptr<TrackedFile> orphan) {
  const auto entry = named_.extract(key);
  if (!entry) return;
  Node& node = nodes_.at(entry.mapped());
  node.key = {};
  node.orphan = std::move(orphan);
  Save(entry.mapped(), node);
}

void NodeTable::Unlink(NodeId parent, const std::string& name,
                       std::shared_ptr<TrackedFile> orphan) {
  const std::lock_guard lock(mutex_);
  TakeName({parent, name}, std::move(orphan));
}

void NodeTable::Rename(NodeId parent, const std::string& name, NodeId new_parent,
                       const std::string& new_name, std::shared_ptr<TrackedFile> orphan) {
  const std::lock_guard lock(mutex_);
  auto entry = named_.extract({parent, name});
  if (!entry) return;
  TakeName({new_parent, new_name}, std::move(orphan));
  Node& node = nodes_.at(entry.mapped());
  node.key = entry.key() = {new_parent, new_name};
  Save(entry.mapped(), node);
  named_.insert(std::move(entry));
}

NodeTable::Place NodeTable::FindToTransfer(NodeId node) {
  const std::lock_guard lock(mutex_);
  const auto found = nodes_.find(node);
  if (found != nodes_.end()) ++found->second.transfers;
  return PlaceOf(node);
}

uint64_t NodeTable::UndroppedTransfers(NodeId node) const {
  const std::lock_guard lock(mutex_);
  const Node& known = nodes_.at(node);
  return known.transfers > known.transfers_dropped ? known.transfers : 0;
}

void NodeTable::NoteDropped(NodeId node, uint64_t transfers) {
  const std::lock_guard lock(mutex_);
  nodes_.at(node).transfers_dropped = transfers;
}

std::vector<NodeTable::Name> NodeTable::NamesInRoot(const std::set<std::string>& wanted) const {
  const std::lock_guard lock(mutex_);
  std::vector<Name> names;
  for (const std::string& name : wanted) {
    const auto found = named_.find({kRoot, name});
    if (found == named_.end()) continue;
    names.push_back({found->second, kRoot, name, nodes_.at(found->second).is_directory});
  }
  return names;
}

std::vector<NodeTable::Name> NodeTable::Names() const {
  const std::lock_guard lock(mutex_);
  std::vector<Name> names;
  for (const auto& [key, node] : named_) {
    names.push_back({node, key.first, key.second, nodes_.at(node).is_directory});
  }
  return names;
}

}  // namespace clogfs
