// The names in a trace, and when each change to them became durable. This is where the models
// differ.
//
// Invariant: a change survives only if all that it depends on does, so whatever is lost, the rest
// is a tree that the workload could have seen.

#pragma once

#include <map>
#include <span>

#include "crash/trace/trace.h"

namespace clogfs::crash {

enum class Model {
  kKill,   // Nothing that was written is lost.
  kLinux,  // An fsync also saves the file's names and its ancestors', and earlier folders and
           // links.
  kPosix,  // Only an fsync of its folder saves a name.
};

using Folder = std::map<std::string, NodeId>;
using Tree = std::map<NodeId, Folder>;

struct NameChange {
  Position position = 0;
  Operation operation;
  Entries entries;
  std::vector<size_t> depends_on;
  Position durable_from = kNever;  // The first point at which it cannot be lost.
};

class History {
 public:
  // Throws Malformed.
  History(const Trace& trace, Model model);

  const Trace& trace() const { return trace_; }
  Model model() const { return model_; }
  // In order.
  std::span<const NameChange> changes() const { return changes_; }
  // Throws Malformed if no change is there.
  size_t ChangeAt(Position position) const;

  // For each change before the point, whether it survives the loss of these.
  std::vector<bool> Survivors(Position point, std::span<const Position> lost) const;
  Tree TreeOf(const std::vector<bool>& survivors) const;

  NodeId nodes() const { return nodes_.size(); }
  const Description& Describe(NodeId node, Position point) const;
  // From $CRASH_DIR, by the last name that it was given before the point.
  std::string PathOf(NodeId node, Position point) const;
  std::string PathOf(const Entry& entry, Position point) const;
  // Whether it may differ at the point from what the setup left.
  bool HasChanged(NodeId node, Position point) const { return Of(node).changed_at < point; }
  bool WasEverLinked(NodeId node) const { return Of(node).was_linked; }
  // Whether no crash at the point can bring it back.
  bool IsGone(NodeId node, Position point) const;

 private:
  struct Node {
    std::vector<std::pair<Position, Description>> descriptions;
    std::vector<size_t> namings;  // The changes that gave it a name.
    std::vector<size_t> removals;
    Position changed_at = kNever;
    bool was_linked = false;
  };
  class Reader;

  const Node& Of(NodeId node) const;

  const Trace& trace_;
  const Model model_;
  std::vector<NameChange> changes_;
  std::vector<Node> nodes_;
};

}  // namespace clogfs::crash
