// Concurrency that repeats. Tasks are real threads, but only the one that holds the baton runs, and
// a seed decides who gets it next.
//
// The linker routes pthread_mutex_lock and std::condition_variable::wait here, so the engine's own
// locks pass the baton on where they would block. Threads outside RunTogether are not affected.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace clogfs::sim {

// Returns when all tasks have, and rethrows the first exception that one let out. Threads in a
// deadlock cannot be unwound, so a deadlock aborts the process with a message that has `name` in
// it.
void RunTogether(uint64_t seed, const std::string& name,
                 const std::vector<std::function<void()>>& tasks);

// Whether this thread is one of RunTogether's.
bool InTask();
// Another task may run here.
void MayYield();
// Another task runs here, if there is one.
void Yield();

// While one exists, this thread keeps the baton. It must not need a lock that another task holds.
class Uninterrupted {
 public:
  Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted();
};

}  // namespace clogfs::sim
