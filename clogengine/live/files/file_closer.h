// Closes a directory's writable files inside a wrapper, which is told the name that each has by
// then. Such a close looks to inotify like anyone's write, and comes whenever the last user lets
// go.

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "iosched/tracked_file.h"

namespace clogfs {

class FileCloser : public std::enable_shared_from_this<FileCloser> {
 public:
  using Wrapper = std::function<void(const std::string& path, const std::function<void()>& close)>;

  // Applies to the files that are open already, too.
  void Wrap(Wrapper wrapper) {
    const std::lock_guard lock(mutex_);
    wrapper_ = std::move(wrapper);
  }

  std::shared_ptr<TrackedFile> Share(std::unique_ptr<TrackedFile> file, const std::string& path) {
    {
      const std::lock_guard lock(mutex_);
      paths_[file.get()] = path;
    }
    return {file.release(), [self = shared_from_this()](TrackedFile* last) { self->Close(last); }};
  }

  void NoteRename(const std::string& from, const std::string& to) {
    const std::lock_guard lock(mutex_);
    for (auto& [file, path] : paths_) {
      if (path == from) path = to;
    }
  }

 private:
  void Close(TrackedFile* last) {
    std::unique_ptr<TrackedFile> file(last);
    std::unique_lock lock(mutex_);
    const std::string path = std::move(paths_.extract(last).mapped());
    const Wrapper wrapper = wrapper_;
    lock.unlock();
    if (wrapper) wrapper(path, [&] { file.reset(); });
  }

  std::mutex mutex_;
  Wrapper wrapper_;
  std::map<const TrackedFile*, std::string> paths_;
};

}  // namespace clogfs
