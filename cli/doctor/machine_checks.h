// Whether this machine can run clogfs.

#pragma once

#include <chrono>

#include "cli/doctor/finding.h"

namespace clogfs::doctor {

// Takes the two settings in fs.fuse, for each of which 0 is none.
Finding JudgeRequestTimeout(std::chrono::seconds by_default, std::chrono::seconds at_most);

Finding CheckKernel();
Finding CheckRequestTimeout();
// For the calling user, who is taken to be the one who will mount.
Finding CheckFuse();
// Call this as the owner: the worker does its syncs as that user.
Finding CheckIoUring();

}  // namespace clogfs::doctor
