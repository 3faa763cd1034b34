#include "fusefs/client/upgrade.h"

#include <fcntl.h>

#include "fusefs/client/daemon_client.h"
#include "fusefs/client/status.h"
#include "fusefs/mounts/owner.h"

namespace clogfs {

Upgraded UpgradeDaemon(const DataDirectory& data) {
  constexpr std::chrono::seconds kLongestSwap(60);
  RequireRootOrOwner(data);
  RequireMounted(data, "\"clogfs attach\" puts this program under a running server.");
  const Descriptor program(
      Checked(open("/proc/self/exe", O_PATH | O_CLOEXEC), "open", "/proc/self/exe"));
  const std::optional<DaemonClient> daemon = DaemonClient::Connect(data);
  if (daemon && daemon->Ask(Request::kUpgrade, kUsualPatience)) {
    const Json request = ToJson(Request{Request::kUpgrade});
    if (const std::optional<Json> reply = daemon->Ask(request, kLongestSwap, program.get())) {
      return FromJson<Upgraded>(*reply);
    }
  }
  throw Problem("the upgrade was cut short",
                "Another upgrade came first, or one of the daemon's processes died.",
                "\"clogfs status\" shows which version serves. Try again.");
}

}  // namespace clogfs
