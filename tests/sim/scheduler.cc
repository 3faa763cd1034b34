#include "tests/sim/scheduler.h"

#include <fmt/core.h>
#include <pthread.h>
#include <semaphore.h>

#include <array>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <thread>

#include "tests/sim/random.h"

namespace clogfs::sim {
namespace {

// A task that could go on is all but certain to be picked long before this.
constexpr int kWaitsInADeadlock = 2000;
// Frequent switches find narrow races. Rare ones let a task get far ahead of one that is paused.
constexpr std::array<uint64_t, 4> kSwitchOdds = {2, 6, 20, 80};

class Baton {
 public:
  Baton(uint64_t seed, std::string name, size_t tasks)
      : random_(seed), name_(std::move(name)), turns_(tasks) {
    switch_odds_ = random_.Among(kSwitchOdds);
    for (sem_t& turn : turns_) {
      sem_init(&turn, 0, 0);
      unfinished_.push_back(&turn);
    }
  }
  Baton(const Baton&) = delete;
  Baton& operator=(const Baton&) = delete;
  ~Baton() {
    for (sem_t& turn : turns_) sem_destroy(&turn);
  }

  void Start() { HandOver(); }
  void Enter(size_t task) { Await(&turns_[task]); }
  void Leave() {
    std::erase(unfinished_, holder_);
    HandOver();
  }

  void MayPass() {
    if (random_.OneIn(switch_odds_)) Pass();
  }
  void NoteProgress() { waits_in_a_row_ = 0; }

  void PassWhileBlocked() {
    if (++waits_in_a_row_ == kWaitsInADeadlock) {
      fmt::print(stderr, "deadlock in {}\n", name_);
      std::abort();
    }
    Pass();
  }

  void Pass() {
    sem_t* const mine = holder_;
    HandOver();
    Await(mine);
  }

 private:
  void HandOver() {
    if (unfinished_.empty()) return;
    holder_ = random_.Among(unfinished_);
    sem_post(holder_);
  }

  static void Await(sem_t* turn) {
    while (sem_wait(turn) != 0) continue;
  }

  Random random_;
  const std::string name_;
  std::vector<sem_t> turns_;
  std::vector<sem_t*> unfinished_;
  sem_t* holder_ = nullptr;
  uint64_t switch_odds_ = 1;
  int waits_in_a_row_ = 0;
};

thread_local Baton* baton = nullptr;
thread_local int uninterrupted = 0;

bool MayBeInterrupted() { return baton != nullptr && uninterrupted == 0; }

void LockInTurn(pthread_mutex_t* mutex) {
  while (pthread_mutex_trylock(mutex) != 0) baton->PassWhileBlocked();
}

}  // namespace

void RunTogether(uint64_t seed, const std::string& name,
                 const std::vector<std::function<void()>>& tasks) {
  Baton shared(seed, name, tasks.size());
  std::exception_ptr failure;
  std::vector<std::thread> threads;
  threads.reserve(tasks.size());
  for (size_t task = 0; task < tasks.size(); ++task) {
    threads.emplace_back([&, task] {
      shared.Enter(task);
      baton = &shared;
      try {
        tasks[task]();
      } catch (...) {
        if (!failure) failure = std::current_exception();
      }
      baton = nullptr;
      shared.Leave();
    });
  }
  shared.Start();
  for (std::thread& thread : threads) thread.join();
  if (failure) std::rethrow_exception(failure);
}

bool InTask() { return baton != nullptr; }

void MayYield() {
  if (!MayBeInterrupted()) return;
  baton->NoteProgress();
  baton->MayPass();
}

void Yield() {
  if (!MayBeInterrupted()) return;
  baton->NoteProgress();
  baton->Pass();
}

Uninterrupted::Uninterrupted() { ++uninterrupted; }
Uninterrupted::~Uninterrupted() { --uninterrupted; }

// The linker's --wrap option dictates these names.
extern "C" {

int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
void __real__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE(
    std::condition_variable* condition, std::unique_lock<std::mutex>& lock);

int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  if (baton == nullptr) return __real_pthread_mutex_lock(mutex);
  if (MayBeInterrupted()) baton->MayPass();
  LockInTurn(mutex);
  return 0;
}

// Every wake-up is a spurious one, which the caller must allow for.
void __wrap__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE(
    std::condition_variable* condition, std::unique_lock<std::mutex>& lock) {
  if (baton == nullptr) {
    return __real__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE(condition, lock);
  }
  lock.mutex()->unlock();
  baton->PassWhileBlocked();
  LockInTurn(lock.mutex()->native_handle());
}

}  // extern "C"

}  // namespace clogfs::sim
