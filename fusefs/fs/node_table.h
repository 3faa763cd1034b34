// The kernel's node IDs for one mounted directory, and the paths they stand for.
//
// The kernel goes on using them after a worker has died. So each node has a slot in a file that the
// keeper holds, and every change is written there before the kernel hears of it. A request that is
// then repeated can count a lookup twice, which only keeps a slot for too long.

#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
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
  // name stays open here, as an orphan, until the kernel forgets the node or the worker dies.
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

  explicit NodeTable(std::shared_ptr<File> slots);

  // These two throw ENOENT for a node that has neither a name nor an orphan.
  Place Find(NodeId node) const;
  std::string ChildPath(NodeId parent, const std::string& name) const;

  // Whether it is such a node, as when an earlier worker had its orphan.
  bool IsGone(NodeId node) const;

  // Counts one more lookup by the kernel.
  NodeId Remember(NodeId parent, const std::string& name, bool is_directory);
  void Forget(NodeId node, uint64_t lookups);

  // These two may be repeated. `orphan`, the file that loses its name, may be null.
  void Unlink(NodeId parent, const std::string& name, std::shared_ptr<TrackedFile> orphan);
  void Rename(NodeId parent, const std::string& name, NodeId new_parent,
              const std::string& new_name, std::shared_ptr<TrackedFile> orphan);

  // Like Find, for a READ or a WRITE, which leave pages in the kernel's cache.
  Place FindToTransfer(NodeId node);
  // 0 if the kernel has no pages of it. Otherwise, what to give NoteDropped after dropping them.
  uint64_t UndroppedTransfers(NodeId node) const;
  void NoteDropped(NodeId node, uint64_t transfers);

  std::vector<Name> Names() const;
  // Those of them that the kernel knows.
  std::vector<Name> NamesInRoot(const std::set<std::string>& wanted) const;

 private:
  using Key = std::pair<NodeId, std::string>;
  struct Node {
    Key key;  // Its parent is 0 once the name is gone.
    bool is_directory = false;
    uint64_t lookups = 0;
    std::shared_ptr<TrackedFile> orphan;
    uint64_t transfers = 0;
    uint64_t transfers_dropped = 0;
  };

  Place PlaceOf(NodeId node) const;
  std::string PathOf(NodeId node) const;
  std::string PathOf(const Key& key) const;
  void TakeName(const Key& key, std::shared_ptr<TrackedFile> orphan);
  void Save(NodeId id, const Node& node) const;

  const std::shared_ptr<File> slots_;
  mutable std::mutex mutex_;
  std::unordered_map<NodeId, Node> nodes_;
  std::map<Key, NodeId> named_;
  std::vector<NodeId> free_ids_;
  NodeId last_id_ = kRoot;
};

}  // namespace clogfs
