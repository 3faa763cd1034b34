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
