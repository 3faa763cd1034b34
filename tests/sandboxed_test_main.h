// A suite that links sandboxed_test_main runs inside rig::RunInSandbox, so no mount or process of
// its making outlives it.

#pragma once

#include "rig/process.h"

namespace clogfs::test {

// The sandbox's scratch folder, which all the suite's tests share.
const rig::Path& SandboxFolder();

}  // namespace clogfs::test
