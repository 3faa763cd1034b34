// The kernel's node IDs for one mounted directory, and the paths they stand for.

#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "iosched/tracked_file.h"

namespace clogfs {

using NodeId = uint64_t;

class NodeTable {
 public:
  static constexpr NodeId kRoot = 1;

  // Where a node's operations go. The kernel does not tell us of opens, so a file that loses its
  // name stays open here, as an orphan, until the kernel forgets the node.
  struct Place {
    std::string path;
    std::shared_ptr<TrackedFile> orphan;
  };

  struct Name {
    NodeId node;
    NodeId parent;
    std::string name;
    bool is_directory;
  };

  // These two throw ENOENT for a node that has neither a name nor an orphan.
  Place Find(NodeId node) const;
  std::string ChildPath(NodeId parent, const std::string& name) const;

  // Counts one more lookup by the kernel.
  NodeId Remember(NodeId parent, const std::string& name, bool is_directory);
  void Forget(NodeId node, uint64_t lookups);

  // `orphan` may be null.
  void Unlink(NodeId parent, const std::string& name, std::shared_ptr<TrackedFile> orphan);
  // The new name must be free.
  void Rename(NodeId parent, const std::string& name, NodeId new_parent,
              const std::string& new_name);

  std::vector<Name> Names() const;

 private:
  using Key = std::pair<NodeId, std::string>;
  struct Node {
    Key key;  // Its parent is 0 once the name is gone.
    bool is_directory = false;
    uint64_t lookups = 0;
    std::shared_ptr<TrackedFile> orphan;
  };

  std::string PathOf(NodeId node) const;
  std::string PathOf(const Key& key) const;

  mutable std::mutex mutex_;
  std::unordered_map<NodeId, Node> nodes_;
  std::map<Key, NodeId> named_;
  NodeId last_id_ = kRoot;
};

}  // namespace clogfs
