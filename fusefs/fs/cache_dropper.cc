#include "fusefs/fs/cache_dropper.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

// glibc's other name for clone. ThreadSanitizer takes any call of the usual one for a fork.
extern "C" int Clone(int (*body)(void*), void* stack, int flags, void* argument,
                     ...) asm("__clone");

namespace clogfs {
namespace {

struct Drop {
  fuse_session* session;
  NodeId inode;
  std::vector<NodeTable::Name> names;
};

// Allocates nothing and takes no lock, since the threads that share its memory may be dead.
void Notify(const Drop& drop) {
  fuse_lowlevel_notify_inval_inode(drop.session, drop.inode, 0, 0);
  for (const auto& [node, parent, name, is_directory] : drop.names) {
    fuse_lowlevel_notify_inval_inode(drop.session, node, 0, 0);
    // A folder's entry stays, because it may be someone's working directory.
    if (is_directory) continue;
    fuse_lowlevel_notify_inval_entry(drop.session, parent, name.data(), name.size());
  }
}

int NotifyAsChild(void* argument) {
  const Drop& drop = *static_cast<const Drop*>(argument);
  // The keeper takes the closing of the worker's other descriptors for its death.
  const int device = fuse_session_fd(drop.session);
  close_range(0, device - 1, 0);
  close_range(device + 1, ~0U, 0);
  Notify(drop);
  return 0;
}

void NotifyFromAnotherProcess(Drop drop) {
  std::vector<char> stack(64 * kKiB);
  const pid_t child =
      Clone(NotifyAsChild, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | SIGCHLD, &drop);
  int status = 0;
  // Stale pages must not stay, even where no process can be started.
  if (child < 0 || waitpid(child, &status, 0) != child || status != 0) Notify(drop);
}

}  // namespace

void CacheDropper::Add(Slru slru, fuse_session* session, const NodeTable& nodes) {
  const std::lock_guard lock(mutex_);
  mounts_[slru] = {session, &nodes};
}

void CacheDropper::StartDropping() {
  const std::lock_guard lock(mutex_);
  ++asked_;
  changed_.notify_all();
}

void CacheDropper::StartDropping(Slru slru, const std::set<std::string>& names) {
  const std::lock_guard lock(mutex_);
  names_[slru].insert(names.begin(), names.end());
  changed_.notify_all();
}

void CacheDropper::WaitUntilDropped() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this, asked = asked_] { return done_ >= asked; });
}

void CacheDropper::DropPagesThen(Slru slru, NodeId node, std::function<void()> then) {
  const std::lock_guard lock(mutex_);
  pages_jobs_.push_back({mounts_.at(slru).session, node, std::move(then)});
  changed_.notify_all();
}

void CacheDropper::DropNames(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return done_ < asked_ || !names_.empty(); })) {
    const uint64_t asked = asked_;
    const bool everything = done_ < asked;
    const auto names = std::exchange(names_, {});
    const auto mounts = mounts_;
    lock.unlock();
    for (const auto& [slru, mount] : mounts) {
      if (!everything && !names.contains(slru)) continue;
      NotifyFromAnotherProcess(
          {mount.session, NodeTable::kRoot,
           everything ? mount.nodes->Names() : mount.nodes->NamesInRoot(names.at(slru))});
    }
    lock.lock();
    done_ = asked;
    changed_.notify_all();
  }
}

void CacheDropper::DropPages(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !pages_jobs_.empty(); })) {
    const PagesJob job = std::move(pages_jobs_.front());
    pages_jobs_.pop_front();
    lock.unlock();
    NotifyFromAnotherProcess({job.session, job.node});
    job.then();
    lock.lock();
  }
}

}  // namespace clogfs
