// Long reads on all cores.

#pragma once

#include <sched.h>

#include <deque>
#include <functional>
#include <future>

namespace clogfs {

// How many cores a long read of this process may keep busy. Set it before any begins.
inline size_t& Jobs() {
  static size_t jobs = [] {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  }();
  return jobs;
}

// Works out the results for 0, 1, 2 and so on, a few ahead of the one that is taken. Each should
// take a millisecond or so, since it gets a thread of its own. None runs on once this is gone.
template <typename Result>
class Ahead {
 public:
  // No more than `most_held` results are in memory at a time.
  Ahead(size_t count, size_t most_held, std::function<Result(size_t)> work)
      : count_(count),
        window_(Jobs() == 1 || count == 1 ? 1 : std::min(2 * Jobs(), most_held)),
        work_(std::move(work)) {
    Begin();
  }

  bool Done() const { return begun_ == count_ && pending_.empty(); }

  // Throws what its work has thrown.
  Result Take() {
    Begin();
    std::future<Result> first = std::move(pending_.front());
    pending_.pop_front();
    return first.get();
  }

 private:
  void Begin() {
    const std::launch how =
        window_ == 1 ? std::launch::deferred : std::launch::async | std::launch::deferred;
    while (pending_.size() < window_ && begun_ < count_)
      pending_.push_back(std::async(how, std::cref(work_), begun_++));
  }

  const size_t count_;
  const size_t window_;
  const std::function<Result(size_t)> work_;
  size_t begun_ = 0;
  std::deque<std::future<Result>> pending_;
};

}  // namespace clogfs
