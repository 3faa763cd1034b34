#include "tests/sim/sim_keeper.h"

namespace clogfs::sim {
namespace {

std::exception_ptr FailureOf(const std::function<void()>& action) {
  try {
    action();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

void SimKeeper::CountCall() {
  if (remains_ || !calls_left_ || (*calls_left_)-- > 0) return;
  calls_left_.reset();
  remains_ = cluster_.WhatOutlivesTheWorker();
}

void SimKeeper::Serve(const std::function<void()>& request) {
  std::exception_ptr failure;
  do {
    AwaitWorker();
    ++open_requests_;
    failure = FailureOf(request);
    --open_requests_;
  } while (remains_);
  if (failure) std::rethrow_exception(failure);
}

void SimKeeper::AwaitWorker() {
  while (remains_ || replacing_) open_requests_ > 0 || replacing_ ? Yield() : Replace();
  if (failure_) std::rethrow_exception(failure_);
}

// The new worker may be killed too.
void SimKeeper::Replace() {
  replacing_ = true;
  while (remains_) {
    cluster_.GoBackTo(*std::exchange(remains_, std::nullopt));
    failure_ = FailureOf(take_over_);
  }
  replacing_ = false;
}

}  // namespace clogfs::sim
