// No test here cuts the power, and with fsyncs that cost nothing they take a fraction of the time.

#include <gtest/gtest.h>

#include "rig/sandbox.h"
#include "tests/sandboxed_test_main.h"

namespace clogfs::test {
namespace {

class InMemory final : public testing::Environment {
  void SetUp() override { rig::KeepInMemory(SandboxFolder()); }
};

const testing::Environment* const kInMemory = testing::AddGlobalTestEnvironment(new InMemory);

}  // namespace
}  // namespace clogfs::test
