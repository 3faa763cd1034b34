#include "crash/states/builder.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <unordered_map>

#include "clogengine/base/encoding.h"
#include "crash/trace/open_files.h"

namespace clogfs::crash {
namespace {

using FilePath = std::filesystem::path;

// The parts of a file that have their last bytes already.
class Covered {
 public:
  // Calls `fill` for each gap in the range, which is covered from then on.
  void Cover(uint64_t begin, uint64_t end, const std::function<void(uint64_t, uint64_t)>& fill) {
    auto next = ends_.upper_bound(begin);
    if (next != ends_.begin() && std::prev(next)->second >= begin) --next;
    if (next != ends_.end() && next->first <= begin && next->second >= end) return;
    uint64_t first = begin;
    uint64_t done = begin;
    for (; next != ends_.end() && next->first <= end; next = ends_.erase(next)) {
      if (done < next->first) fill(done, next->first);
      first = std::min(first, next->first);
      done = std::max(done, next->second);
    }
    if (done < end) fill(done, end);
    ends_[first] = std::max(done, end);
  }

 private:
  std::map<uint64_t, uint64_t> ends_;  // By where each run begins.
};

class Builder {
 public:
  Builder(const History& history, const State& state, Tree there)
      : history_(history),
        state_(state),
        there_(std::move(there)),
        wanted_(history.TreeOf(SurvivingNames(history, state))) {}

  void Build(const FilePath& folder) {
    made_[kRootNode] = folder;
    MakeEntries(kRootNode, folder, true);
    FillFiles();
    // Last, since a mode may forbid writing. A folder is in the list before what it holds.
    for (size_t i = in_order_.size(); i-- > 0;) SetAttributes(in_order_[i]);
  }

 private:
  struct Content {
    Covered covered;
    uint64_t size = 0;
    uint64_t cut_at = UINT64_MAX;  // By a later truncation.
  };

  mode_t ModeOf(NodeId node) const { return history_.Describe(node, state_.point).mode; }

  // An overlay parts the names of a hard link as soon as one of them is written.
  bool CanStay(NodeId node) const {
    return S_ISDIR(ModeOf(node)) ||
           (!history_.HasChanged(node, state_.point) && !history_.WasEverLinked(node));
  }

  void MakeEntries(NodeId folder, const FilePath& path, bool was_there) {
    const Folder& wanted = wanted_[folder];
    Folder kept = was_there ? std::move(there_[folder]) : Folder();
    std::erase_if(kept, [&](const auto& entry) {
      const auto found = wanted.find(entry.first);
      if (found != wanted.end() && found->second == entry.second && CanStay(entry.second))
        return false;
      remove_all(path / entry.first);
      return true;
    });
    for (const auto& [name, node] : wanted) {
      if (!kept.contains(name)) {
        Make(node, path / name);
      } else if (S_ISDIR(ModeOf(node))) {
        Claim(node, path / name);
        if (history_.HasChanged(node, state_.point)) in_order_.push_back(node);
        MakeEntries(node, path / name, true);
      }
    }
  }

  // False if it has a name already.
  bool Claim(NodeId node, const FilePath& path) {
    const bool is_first = made_.try_emplace(node, path).second;
    if (!is_first && S_ISDIR(ModeOf(node))) throw Malformed("a folder has two names");
    return is_first;
  }

  void Make(NodeId node, const FilePath& path) {
    if (!Claim(node, path)) {
      Checked(link(made_[node].c_str(), path.c_str()), "link", path.native());
      return;
    }
    in_order_.push_back(node);
    const Description& description = history_.Describe(node, state_.point);
    if (S_ISLNK(description.mode)) return create_symlink(description.target, path);
    if (S_ISDIR(description.mode)) {
      Checked(mkdir(path.c_str(), S_IRWXU), "create", path.native());
      return MakeEntries(node, path, false);
    }
    Checked(mknod(path.c_str(), (description.mode & S_IFMT) | S_IRWXU, 0), "create", path.native());
    if (S_ISREG(description.mode)) contents_[node];
  }

  void FillFiles() {
    const Trace& trace = history_.trace();
    OpenFiles files([this](NodeId node) { return made_.at(node).native(); });
    const auto take = [&](Position, const Operation& one, uint64_t begin, uint64_t end) {
      const auto found = contents_.find(one.node);
      if (found == contents_.end()) return;
      Content& content = found->second;
      if (content.cut_at == UINT64_MAX) content.size = std::max(content.size, end);
      if (one.kind == Operation::kResize) content.cut_at = std::min(content.cut_at, one.offset);
      if (begin >= std::min(end, content.cut_at)) return;
      content.covered.Cover(begin, std::min(end, content.cut_at), [&](uint64_t from, uint64_t to) {
        if (one.kind == Operation::kZero) return;
        files.Of(one.node).Write(from, trace.Read(one.payload + from - one.offset, to - from));
      });
    };
    ForEachSurvivingPart(trace, state_, 0, take);
    for (const auto& [node, content] : contents_) {
      if (content.size > 0) files.Of(node).Truncate(content.size);
    }
  }

  void SetAttributes(NodeId node) const {
    const Description& description = history_.Describe(node, state_.point);
    const FilePath& path = made_.at(node);
    // In a user namespace there is only one owner.
    if (lchown(path.c_str(), description.owner, description.group) != 0 && errno != EINVAL)
      ThrowErrno(errno, "chown", path.native());
    if (!S_ISLNK(description.mode))
      Checked(chmod(path.c_str(), description.mode & ALLPERMS), "chmod", path.native());
  }

  const History& history_;
  const State& state_;
  Tree there_;
  Tree wanted_;
  std::map<NodeId, FilePath> made_;
  std::vector<NodeId> in_order_;
  std::unordered_map<NodeId, Content> contents_;
};

}  // namespace

void BuildBase(const History& history, const std::string& folder) {
  Builder(history, {history.trace().manifest().base}, {}).Build(folder);
}

void BuildState(const History& history, const State& state, const std::string& folder) {
  const State base{history.trace().manifest().base};
  Builder(history, state, history.TreeOf(SurvivingNames(history, base))).Build(folder);
}

}  // namespace clogfs::crash
