#pragma once

#include <stdexcept>
#include <string>

namespace clogfs::sim {

// The design's promises, by their numbers.
enum class Promise {
  kKeepsWorking = 0,  // None of them, but an engine that gave up would keep them all.
  kNoLockIn = 1,
  kNoCheckpointPassesItsPages = 2,
  kOnlyTheServersFsyncsAreDeferred = 3,
  kOrderSurvivesACrash = 4,
  kNeverWrongData = 5,
  kDoNoHarm = 6,
  kNeverWorseThanNative = 7,
};

// No runtime_error, so that the engine cannot take it for a failure of the disk.
class Violation : public std::logic_error {
 public:
  Violation(Promise promise, const std::string& what)
      : Violation(promise == Promise::kKeepsWorking
                      ? "the engine gave up: " + what
                      : "promise " + std::to_string(static_cast<int>(promise)) + ": " + what) {}

  Violation With(const std::string& context) const {
    return Violation(std::string(what()) + "\n  " + context);
  }

 private:
  explicit Violation(const std::string& message) : std::logic_error(message) {}
};

}  // namespace clogfs::sim
