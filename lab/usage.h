// What a process or a folder takes of the machine. Each call throws if it has gone.

#pragma once

#include "lab/rig.h"

namespace clogfs::lab {

double ResidentMib(pid_t process);
double PeakResidentMib(pid_t process);
double ThreadCount(pid_t process);
double CpuSeconds(const std::vector<pid_t>& processes);
double DescriptorCount(pid_t process);

// The blocks of the files in and beneath a folder. Files may come and go meanwhile, and a folder
// that does not exist takes none. The files directly in `left_out` do not count.
double DiskMib(const Path& folder, const Path& left_out = {});

}  // namespace clogfs::lab
