// Whether anything in the cluster stands in clogfs's way, or in the server's.

#pragma once

#include "cli/doctor/finding.h"
#include "cli/setup/setup_signs.h"
#include "clogengine/pg/data_directory.h"
#include "fusefs/ipc/channel.h"

namespace clogfs::doctor {

// Call this as the owner, and not on dead mounts.
Finding CheckFiles(const DataDirectory& data);

// These two take a report as `clogfs status` has it.
Finding JudgeDaemon(const Json& status, const setup::SetupSigns& signs);
Findings JudgeHeadroom(const Json& status);

}  // namespace clogfs::doctor
