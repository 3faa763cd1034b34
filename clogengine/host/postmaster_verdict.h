// Whether a process that has the number in postmaster.pid is the postmaster. After a crash the
// number may go to anyone, and each PID namespace has a process of its own with it.

#pragma once

namespace clogfs {

struct ProcessFacts {
  enum class WorksIn { kDataDirectory, kElsewhere, kHidden };
  WorksIn works_in = WorksIn::kElsewhere;
  bool in_our_pid_namespace = true;
  bool is_owners = false;
  bool named_postgres = false;
  bool has_the_shared_memory = false;  // The segment that the file names.
  // It started clogfs or is one of that one's two ancestors, and the file is older than that start.
  // PostgreSQL makes the same exception.
  bool started_us = false;
  bool file_is_unfinished = false;  // It names no shared memory yet.
};

enum class PostmasterVerdict { kNo, kYes, kIfTheKernelShowsAServer };

constexpr PostmasterVerdict JudgeProcess(const ProcessFacts& facts) {
  using enum PostmasterVerdict;
  using enum ProcessFacts::WorksIn;
  if (facts.works_in == kElsewhere) return kNo;
  if (facts.has_the_shared_memory) return kYes;
  if (facts.started_us || !facts.is_owners) return kNo;
  if (!facts.named_postgres && !facts.file_is_unfinished) return kNo;
  if (facts.works_in == kDataDirectory || facts.in_our_pid_namespace) return kYes;
  // It may as well be the postmaster of another container.
  return facts.named_postgres && facts.file_is_unfinished ? kYes : kIfTheKernelShowsAServer;
}

}  // namespace clogfs
