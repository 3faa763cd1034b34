#include "fusefs/mounts/visitors.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>

#include "clogengine/host/linux_servers.h"
#include "fusefs/mounts/cover.h"
#include "fusefs/mounts/mount_namespace.h"

namespace clogfs {
namespace {

std::vector<pid_t> VisitorsAt(const std::string& folder, pid_t server) {
  const int mount = MountIdAt(AT_FDCWD, folder);
  std::vector<pid_t> visitors = mount != 0 ? ProcessesIn("/proc", {mount}) : std::vector<pid_t>();
  std::erase_if(visitors, [&](pid_t process) {
    std::error_code gone;
    return !std::filesystem::equivalent(fmt::format("/proc/{}/cwd", process), folder, gone) ||
           DescendsFrom(process, server);
  });
  return visitors;
}

}  // namespace

std::vector<pid_t> VisitorsOfServer(const DataDirectory& data) {
  const std::shared_ptr<Server> server = MakeLinuxServers(data)->Find();
  if (!server || server->Pid() == 0) return {};
  return VisitorsAt(fmt::format("/proc/{}/cwd", server->Pid()), server->Pid());
}

std::string WaitingFor(const std::vector<pid_t>& visitors) {
  return fmt::format(
      "clogfs does not attach until PID {} has left the data directory, as with \"cd /\", since a "
      "backup from there would lack pg_xact.",
      fmt::join(visitors, ", "));
}

void KeepApartFromVisitors(const DataDirectory& data, pid_t server) {
  const std::string folder = fmt::format("/proc/{}/root{}", server, data.path);
  if (VisitorsAt(folder, server).empty()) return;
  const Descriptor layer(
      Checked(open(folder.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC), "open", folder));
  // The owner could have swapped the path for another.
  FileStatus status{};
  if (fstat(layer.get(), &status) != 0 || status.st_uid != data.owner) return;
  InMountNamespace(OpenMountNamespaceOf(server),
                   [&](const std::string& /*proc*/) { LayCover(layer); });
}

}  // namespace clogfs
