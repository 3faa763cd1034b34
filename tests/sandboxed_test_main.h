// A suite that links sandboxed_test_main runs inside lab::RunInSandbox, so no mount or process of
// its making outlives it.

#pragma once

#include "lab/process.h"

namespace clogfs::test {

// The sandbox's scratch folder, which all the suite's tests share.
const lab::Path& SandboxFolder();

}  // namespace clogfs::test
