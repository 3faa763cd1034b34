#include "tests/sandboxed_test_main.h"

#include <gtest/gtest.h>

#include <iostream>

#include "clogengine/base/problem.h"
#include "rig/sandbox.h"
#include "tests/expectations.h"

namespace clogfs::test {
namespace {

constexpr int kSkipped = 77;  // SKIP_RETURN_CODE in CMakeLists.txt.

rig::Path sandbox_folder;

int RunSuite(int argc, char** argv) {
  try {
    rig::RequireRootAndFuse();
    return rig::RunInSandbox([&](const rig::Path& scratch) {
      sandbox_folder = scratch;
      testing::InitGoogleTest(&argc, argv);
      return RUN_ALL_TESTS();
    });
  } catch (const Problem& problem) {
    std::cerr << problem.Report("cannot run this suite");
    return SkippingIsAllowed() ? kSkipped : 1;
  }
}

}  // namespace

const rig::Path& SandboxFolder() { return sandbox_folder; }

}  // namespace clogfs::test

int main(int argc, char** argv) { return clogfs::test::RunSuite(argc, argv); }
