#pragma once

#include <fcntl.h>

#include <functional>
#include <unordered_map>

#include "crash/trace/operation.h"
#include "iosched/linux_disk.h"

namespace clogfs::crash {

// The files that hold the content of nodes, of which there may be more than can be open at once.
class OpenFiles {
 public:
  explicit OpenFiles(std::function<std::string(NodeId)> path_of) : path_of_(std::move(path_of)) {}

  // Creates it if need be. It is good until the next call.
  File& Of(NodeId node) {
    if (const auto found = open_.find(node); found != open_.end()) return *found->second;
    if (open_.size() == kMostOpen) open_.clear();
    const std::string path = path_of_(node);
    const int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_NOATIME | O_CLOEXEC;
    Descriptor file(Checked(open(path.c_str(), flags, 0600), "open", path));
    return *(open_[node] = LinuxFileFrom(std::move(file), path));
  }

  void Close(NodeId node) { open_.erase(node); }

 private:
  static constexpr size_t kMostOpen = 512;

  const std::function<std::string(NodeId)> path_of_;
  std::unordered_map<NodeId, std::unique_ptr<File>> open_;
};

}  // namespace clogfs::crash
