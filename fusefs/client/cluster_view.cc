#include "fusefs/client/cluster_view.h"

#include <fmt/core.h>

#include "clogengine/audit/cluster/native_survey.h"
#include "clogengine/host/linux_servers.h"
#include "fusefs/client/daemon_client.h"
#include "fusefs/mounts/mount_table.h"
#include "fusefs/report/daemon_log.h"
#include "fusefs/report/survey_request.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr std::chrono::seconds kAnswerTimeout(60);

Json ExchangeWithDaemon(const DataDirectory& data, const Json& request) {
  if (std::optional<Json> reply = AskDaemon(data, request, kAnswerTimeout))
    return std::move(*reply);
  throw Problem(fmt::format("the daemon for \"{}\" does not answer", data.path),
                "It may have stopped just now.",
                fmt::format("Try again. Its log is \"{}\".", DaemonLogPath(data)));
}

}  // namespace

ClusterView ViewCluster(const DataDirectory& data) {
  // This comes first, since a read of a mount that nobody serves would hang without a word.
  const bool mounted = AskDaemon(data, ToJson(Request{Request::kOptions})).has_value();
  if (!mounted && !MountTable(data).List().empty()) {
    throw Problem(fmt::format("cannot look at the files in \"{}\"", data.path),
                  "clogfs's mounts cover them, and no daemon answers. It has died, or is just "
                  "starting or stopping.",
                  "\"clogfs status\" tells which. \"clogfs unmount\" clears dead mounts.");
  }
  const bool server_runs = MakeLinuxServers(data)->Find() != nullptr;
  const std::shared_ptr<Directory> folder = OpenLinuxDirectory(data.path);
  if (!mounted) return ViewNativeFiles(data, folder, RocksDbOpener(data.path), server_runs);
  const Bytes image = ReadControlImage(data, *folder);
  return {.data = data,
          .folder = folder,
          .control = RequireUsableControlFile(data, image),
          .server_runs = server_runs,
          .mounted = true,
          .survey = MakeDaemonSurvey(std::bind_front(ExchangeWithDaemon, data)),
          .control_image = image,
          .open_store = RocksDbOpener(data.path)};
}

}  // namespace clogfs
