#include "crash/states/history.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "clogengine/base/encoding.h"

namespace clogfs::crash {
namespace {

constexpr int kDeepestFolder = 2048;

}  // namespace

// One pass over the trace, with the names as the workload saw them.
class History::Reader {
 public:
  explicit Reader(History& history) : history_(history) {}

  void Take(Position position, const Operation& operation) {
    now_ = position;
    if (operation.kind == Operation::kDescribe) Describe(operation);
    if (operation.ChangesNames()) Rename(operation);
    if (operation.kind == Operation::kSync) Sync(operation.node);
    if (operation.kind == Operation::kSyncAll) Save(unsaved_);
    if (operation.ChangesContent() || operation.kind == Operation::kDescribe)
      NoteChange(operation.node);
  }

 private:
  struct Slot {
    NodeId node = kNoNode;
    size_t last_change = 0;
  };

  Node& NodeOf(NodeId node) { return const_cast<Node&>(history_.Of(node)); }
  mode_t ModeOf(NodeId node) { return NodeOf(node).descriptions.back().second.mode; }

  void NoteChange(NodeId node) {
    Position& changed_at = NodeOf(node).changed_at;
    if (now_ >= history_.trace_.manifest().base) changed_at = std::min(changed_at, now_);
  }

  void Describe(const Operation& operation) {
    const Description description = DecodeDescription(history_.trace_.PayloadOf(operation));
    if (operation.node == history_.nodes_.size()) {
      history_.nodes_.emplace_back().descriptions.emplace_back(now_, description);
      return;
    }
    if ((ModeOf(operation.node) ^ description.mode) & S_IFMT)
      throw Malformed("a file changes its type");
    NodeOf(operation.node).descriptions.emplace_back(now_, description);
  }

  void Rename(const Operation& operation) {
    const size_t index = history_.changes_.size();
    NameChange change{now_, operation, DecodeEntries(history_.trace_.PayloadOf(operation))};
    Node& node = NodeOf(operation.node);
    node.was_linked |= operation.kind == Operation::kLink;
    if (!node.namings.empty()) change.depends_on.push_back(node.namings.back());
    const mode_t mode = ModeOf(operation.node);
    // Two folders that move could otherwise end up inside each other.
    if (S_ISDIR(mode) && operation.kind == Operation::kRename) {
      if (last_move_of_a_folder_) change.depends_on.push_back(*last_move_of_a_folder_);
      last_move_of_a_folder_ = index;
    }
    for (const Entry& entry : change.entries) Assign(entry, index, change);

    const bool is_linux = history_.model_ == Model::kLinux;
    unsaved_.push_back(index);
    saved_by_sync_of_[change.entries.back().folder].push_back(index);
    if (is_linux) saved_by_sync_of_[change.entries.front().folder].push_back(index);
    if (is_linux && (S_ISDIR(mode) || S_ISLNK(mode) || operation.kind == Operation::kLink))
      saved_by_any_sync_.push_back(index);
    if (history_.model_ == Model::kKill) change.durable_from = now_ + 1;
    history_.changes_.push_back(std::move(change));
  }

  void Assign(const Entry& entry, size_t index, NameChange& change) {
    if (!S_ISDIR(ModeOf(entry.folder))) throw Malformed("a name is in no folder");
    const auto [slot, is_new] = slots_[entry.folder].try_emplace(entry.name);
    if (!is_new && slot->second.last_change != index)
      change.depends_on.push_back(slot->second.last_change);
    const NodeId former = std::exchange(slot->second, {entry.node, index}).node;
    if (entry.node != kNoNode) {
      NodeOf(entry.node).namings.push_back(index);
      unsaved_names_[entry.node].push_back(index);
    }
    if (former == kNoNode) return;
    NodeOf(former).removals.push_back(index);
    // A folder goes only once it is empty.
    const bool moves = std::ranges::count(change.entries, former, &Entry::node) > 0;
    if (moves || !slots_.contains(former)) return;
    for (const auto& [name, inside] : slots_[former]) {
      if (inside.last_change != index) change.depends_on.push_back(inside.last_change);
    }
  }

  void Sync(NodeId node) {
    NodeOf(node);  // Which throws if there is none.
    if (saved_by_sync_of_.contains(node)) Save(saved_by_sync_of_[node]);
    if (history_.model_ != Model::kLinux) return;
    Save(saved_by_any_sync_);
    // Its ancestors are folders, and so were saved with those.
    if (unsaved_names_.contains(node)) Save(unsaved_names_[node]);
  }

  void Save(std::vector<size_t>& indexes) {
    while (!indexes.empty()) {
      NameChange& change = history_.changes_[indexes.back()];
      indexes.pop_back();
      if (change.durable_from != kNever) continue;
      change.durable_from = now_ + 1;
      indexes.insert(indexes.end(), change.depends_on.begin(), change.depends_on.end());
    }
  }

  History& history_;
  Position now_ = 0;
  std::map<NodeId, std::map<std::string, Slot>> slots_;  // Also the names that are gone.
  std::optional<size_t> last_move_of_a_folder_;
  // Some of these changes may have been saved in another way since.
  std::vector<size_t> unsaved_;
  std::vector<size_t> saved_by_any_sync_;
  std::map<NodeId, std::vector<size_t>> saved_by_sync_of_;
  std::map<NodeId, std::vector<size_t>> unsaved_names_;
};

History::History(const Trace& trace, Model model) : trace_(trace), model_(model), nodes_(1) {
  Reader reader(*this);
  trace.Forward(0, trace.manifest().size, std::bind_front(&Reader::Take, &reader));
  if (!S_ISDIR(Describe(kRootNode, 0).mode)) throw Malformed("it has no folder");
}

const History::Node& History::Of(NodeId node) const {
  if (node == kNoNode || node >= nodes_.size()) throw Malformed("a file was never made");
  return nodes_[node];
}

size_t History::ChangeAt(Position position) const {
  const auto found = std::ranges::lower_bound(changes_, position, {}, &NameChange::position);
  if (found == changes_.end() || found->position != position)
    throw Malformed("a state loses a name that is not there");
  return found - changes_.begin();
}

std::vector<bool> History::Survivors(Position point, std::span<const Position> lost) const {
  const auto end = std::ranges::lower_bound(changes_, point, {}, &NameChange::position);
  std::vector<bool> survives(end - changes_.begin(), true);
  size_t first_lost = survives.size();
  for (const Position position : lost) {
    const size_t index = ChangeAt(position);
    if (index < survives.size()) survives[index] = false;
    first_lost = std::min(first_lost, index);
  }
  for (size_t i = first_lost; i < survives.size(); ++i) {
    for (const size_t earlier : changes_[i].depends_on)
      survives[i] = survives[i] && survives[earlier];
  }
  return survives;
}

Tree History::TreeOf(const std::vector<bool>& survivors) const {
  Tree tree;
  for (size_t i = 0; i < survivors.size(); ++i) {
    if (!survivors[i]) continue;
    for (const Entry& entry : changes_[i].entries) {
      if (entry.node == kNoNode) {
        tree[entry.folder].erase(entry.name);
      } else {
        tree[entry.folder][entry.name] = entry.node;
      }
    }
  }
  return tree;
}

const Description& History::Describe(NodeId node, Position point) const {
  const auto& all = Of(node).descriptions;
  const auto is_earlier = [&](const auto& one) { return one.first < point; };
  return std::prev(std::partition_point(all.begin() + 1, all.end(), is_earlier))->second;
}

std::string History::PathOf(NodeId node, Position point) const {
  std::string path;
  for (int depth = 0; node != kFolderNode && depth < kDeepestFolder; ++depth) {
    const std::vector<size_t>& namings = Of(node).namings;
    if (namings.empty()) return "../" + path;
    const auto is_earlier = [&](size_t index) { return changes_[index].position < point; };
    const size_t last =
        *std::prev(std::partition_point(namings.begin() + 1, namings.end(), is_earlier));
    const Entry& entry = *std::ranges::find(changes_[last].entries, node, &Entry::node);
    path = path.empty() ? entry.name : entry.name + "/" + path;
    node = entry.folder;
  }
  return path.empty() ? "." : path;
}

std::string History::PathOf(const Entry& entry, Position point) const {
  return entry.folder == kFolderNode ? entry.name : PathOf(entry.folder, point) + "/" + entry.name;
}

bool History::IsGone(NodeId node, Position point) const {
  const Node& one = Of(node);
  const auto is_durable = [&](size_t index) { return changes_[index].durable_from <= point; };
  return one.removals.size() == one.namings.size() && std::ranges::all_of(one.removals, is_durable);
}

}  // namespace clogfs::crash
