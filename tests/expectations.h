// Checks that GoogleTest lacks.

#pragma once

#include <gtest/gtest.h>

#include <cerrno>
#include <cstdlib>
#include <string>

namespace clogfs::test {

// CI must never pass on tests that did not run.
inline bool SkippingIsAllowed() { return std::getenv("CI") == nullptr; }

// Follow it with a return.
inline void CannotRun(const std::string& reason) {
  if (SkippingIsAllowed()) GTEST_SKIP() << reason;
  FAIL() << reason;
}

inline testing::AssertionResult Mentions(const std::string& text, const std::string& part) {
  return testing::AssertionResult(text.find(part) != std::string::npos)
         << "looked for \"" << part << "\" in:\n"
         << text;
}

// The errno of a system call that has just returned `result`, or 0.
inline int ErrnoOf(long result) { return result < 0 ? errno : 0; }

}  // namespace clogfs::test
