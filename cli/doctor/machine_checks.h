// Whether this machine can run clogfs.

#pragma once

#include "cli/doctor/finding.h"

namespace clogfs::doctor {

// `release` is as `uname -r` prints it.
Finding JudgeKernel(const std::string& release);

Finding CheckKernel();
// For the calling user, who is taken to be the one who will mount.
Finding CheckFuse();
// Call this as the owner: the worker does its syncs as that user.
Finding CheckIoUring();

}  // namespace clogfs::doctor
