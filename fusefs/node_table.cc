#include "fusefs/node_table.h"

#include "iosched/descriptor.h"

namespace clogfs {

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
  const auto found = nodes_.find(node);
  if (found != nodes_.end() && found->second.orphan) return {"", found->second.orphan};
  return {PathOf(node), nullptr};
}

std::string NodeTable::ChildPath(NodeId parent, const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return PathOf(Key(parent, name));
}

NodeId NodeTable::Remember(NodeId parent, const std::string& name, bool is_directory) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = named_.try_emplace({parent, name}, last_id_ + 1);
  if (is_new) nodes_[++last_id_] = {entry->first, is_directory};
  ++nodes_.at(entry->second).lookups;
  return entry->second;
}

void NodeTable::Forget(NodeId node, uint64_t lookups) {
  const std::lock_guard lock(mutex_);
  const auto found = nodes_.find(node);
  if (found == nodes_.end() || (found->second.lookups -= lookups) > 0) return;
  named_.erase(found->second.key);
  nodes_.erase(found);
}

void NodeTable::Unlink(NodeId parent, const std::string& name,
                       std::shared_ptr<TrackedFile> orphan) {
  const std::lock_guard lock(mutex_);
  const auto entry = named_.extract({parent, name});
  if (!entry) return;
  Node& node = nodes_.at(entry.mapped());
  node.key = {};
  node.orphan = std::move(orphan);
}

void NodeTable::Rename(NodeId parent, const std::string& name, NodeId new_parent,
                       const std::string& new_name) {
  const std::lock_guard lock(mutex_);
  auto entry = named_.extract({parent, name});
  if (!entry) return;
  nodes_.at(entry.mapped()).key = entry.key() = {new_parent, new_name};
  named_.insert(std::move(entry));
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
