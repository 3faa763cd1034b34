#include "lab/usage.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "clogengine/base/problem.h"
#include "iosched/bytes.h"

namespace clogfs::lab {
namespace {

double StatusField(pid_t process, const std::string& name) {
  const std::string status = ReadFile(fmt::format("/proc/{}/status", process));
  const size_t place = status.find("\n" + name + ":");
  if (place == std::string::npos) throw Problem(fmt::format("process {} has exited", process));
  return std::stod(status.substr(place + name.size() + 2));
}

}  // namespace

double ResidentMib(pid_t process) { return StatusField(process, "VmRSS") / 1024; }

double PeakResidentMib(pid_t process) { return StatusField(process, "VmHWM") / 1024; }

double ThreadCount(pid_t process) { return StatusField(process, "Threads"); }

double DescriptorCount(pid_t process) {
  const std::filesystem::directory_iterator descriptors(fmt::format("/proc/{}/fd", process));
  return std::distance(begin(descriptors), end(descriptors));
}

double CpuSeconds(const std::vector<pid_t>& processes) {
  double seconds = 0;
  for (const pid_t process : processes) {
    clockid_t clock = 0;
    timespec used{};
    const int error = clock_getcpuclockid(process, &clock);
    if (error != 0) ThrowErrno(error, "find a process's CPU time");
    Checked(clock_gettime(clock, &used), "read a process's CPU time");
    seconds += static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
  }
  return seconds;
}

double DiskMib(const Path& folder, const Path& left_out) {
  if (!exists(folder)) return 0;
  double bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().parent_path() == left_out) continue;
    struct stat status {};
    if (lstat(entry.path().c_str(), &status) == 0) bytes += status.st_blocks * S_BLKSIZE;
  }
  return bytes / kMiB;
}

}  // namespace clogfs::lab
