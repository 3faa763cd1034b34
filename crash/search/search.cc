#include "crash/search/search.h"

#include <fmt/format.h>

#include <future>
#include <list>

#include "crash/search/worker.h"
#include "crash/states/planner.h"

namespace clogfs::crash {
namespace {

// More would say only that nothing is synced at all.
constexpr size_t kMostFaults = 20;
constexpr std::chrono::seconds kTimeToShrink(30);
// Past the search's own time.
constexpr std::chrono::seconds kLastTimeToShrink(10);

class Searcher {
 public:
  Searcher(const History& history, const Effort& effort, const Observer& observer)
      : effort_(effort),
        observer_(observer),
        planner_(history, effort.seed),
        faults_(history, observer.allows) {}

  // For each worker's thread.
  void Work(const Worker& worker) try {
    while (std::optional<Fault> next = Next()) {
      observer_.tried.Add(next->number, next->state);
      const std::optional<Failure> failure = worker.Try(next->state);
      if (!failure) continue;
      next->failure = *failure;
      // One at a time, so that no cause is shrunk twice.
      const std::lock_guard lock(explaining_);
      const auto deadline = std::min(Now() + kTimeToShrink, end_ + kLastTimeToShrink);
      const Fault* fault = faults_.Explain(*next, std::bind_front(&Worker::Try, &worker), deadline);
      if (fault == nullptr) continue;
      observer_.tried.Add(fault->number, fault->state);
      const std::lock_guard output_lock(planning_);
      fault_count_ += fault->is_allowed ? 0 : 1;
      observer_.has_found(*fault);
    }
  } catch (const std::exception&) {
    has_failed_ = true;
    throw;
  }

  Findings Conclude() {
    std::vector<Fault> faults = faults_.all();
    std::ranges::sort(faults, {}, &Fault::number);
    return {states_,        has_tried_all_,   planner_.KindsOfPoint(), planner_.KindsOfPointTried(),
            Now() - start_, std::move(faults)};
  }

 private:
  static std::chrono::steady_clock::time_point Now() { return std::chrono::steady_clock::now(); }

  std::optional<Fault> Next() {
    const std::lock_guard lock(planning_);
    observer_.progress.Show(
        "checking", fmt::format("{} s, states: {}, faults: {}",
                                (Now() - start_) / std::chrono::seconds(1), states_, fault_count_));
    if (has_failed_ || states_ == effort_.states || (states_ > 0 && Now() >= end_) ||
        fault_count_ >= kMostFaults)
      return std::nullopt;
    std::optional<State> state = planner_.Next();
    has_tried_all_ = !state;
    return state ? std::optional(Fault{++states_, std::move(*state)}) : std::nullopt;
  }

  const Effort& effort_;
  const Observer& observer_;
  const std::chrono::steady_clock::time_point start_ = Now();
  const std::chrono::steady_clock::time_point end_ =
      start_ + effort_.time.value_or(std::chrono::years(1));

  std::mutex planning_;
  Planner planner_;
  uint64_t states_ = 0;
  size_t fault_count_ = 0;
  bool has_tried_all_ = false;

  std::mutex explaining_;
  Faults faults_;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace

Findings Search(const History& history, const Trials& trials, const Effort& effort,
                const Observer& observer) {
  std::list<Worker> workers;
  while (workers.size() < effort.jobs) workers.emplace_back(trials);
  Searcher searcher(history, effort, observer);
  std::vector<std::future<void>> threads;
  for (const Worker& worker : workers)
    threads.push_back(
        std::async(std::launch::async, &Searcher::Work, &searcher, std::cref(worker)));
  for (std::future<void>& thread : threads) thread.get();
  return searcher.Conclude();
}

}  // namespace clogfs::crash
