#include "fusefs/status_report.h"

#include <fmt/core.h>

#include "fusefs/control_socket.h"
#include "fusefs/daemon_log.h"
#include "fusefs/mount_sites.h"
#include "fusefs/mount_table.h"
#include "fusefs/mounted_engine.h"

namespace clogfs {
namespace {

constexpr std::chrono::seconds kStatusTimeout(30);

Json Identity(const DataDirectory& data, bool mounted, bool dead_mounts) {
  return {{"mounted", mounted},
          {"dead_mounts", dead_mounts},
          {"data_directory", data.path},
          {"postgres_version", data.version.Name()},
          {"log_file", DaemonLogPath(data)}};
}

Json Running(const DaemonFacts& daemon, const EngineStatus& engine, const Counters& counters) {
  const bool is_protected = engine.why_unprotected.empty();
  return {{"clogfs_version", CLOGFS_VERSION},
          {"mode", ModeName(engine.mode)},
          {"sync_method", engine.sync_method},
          {"keeper_pid", daemon.keeper_pid != 0 ? Json(daemon.keeper_pid) : Json()},
          {"worker_pid", daemon.worker_pid},
          {"server_pid", engine.server_pid != 0 ? Json(engine.server_pid) : Json()},
          {"deferring", engine.deferring},
          {"resting", engine.resting},
          {"protected", is_protected},
          {"unprotected_reason", is_protected ? Json() : Json(engine.why_unprotected)},
          {"fuse_requests", daemon.fuse_requests},
          {"page_writes", counters.page_writes.load()},
          {"control_writes", counters.control_writes.load()},
          {"fsyncs_received", counters.fsyncs_received.load()},
          {"fsyncs_deferred", counters.fsyncs_deferred.load()},
          {"barriers", engine.barriers.batches},
          {"barriers_failed", engine.barriers.failed_batches},
          {"files_synced", engine.barriers.files_synced},
          {"largest_barrier_files", engine.barriers.most_files_in_a_batch},
          {"pages_recorded", engine.pages_recorded},
          {"pages_unprotected", engine.pages_unprotected},
          {"pages_healed", counters.pages_healed.load()},
          {"pages_lost", engine.damage.pages_lost},
          {"adoptions", counters.adoptions.load()},
          {"scrub_passes", engine.scrub.passes}};
}

}  // namespace

Json MountedReport(const DataDirectory& data, const DaemonFacts& daemon, MountedEngine& mounted) {
  Json report = Identity(data, true, false);
  report.update(Running(daemon, mounted.engine().Status(), mounted.engine().counters()));
  return report;
}

Json UnmountedReport(const DataDirectory& data, bool dead_mounts) {
  Json unknown = Running({}, {}, {});
  for (Json& value : unknown) value = nullptr;
  Json report = Identity(data, false, dead_mounts);
  report.update(unknown);
  return report;
}

Json FetchStatus(const DataDirectory& data) {
  if (const std::optional<Channel> daemon = ConnectToDaemon(data)) {
    daemon->Send({{"command", "status"}});
    if (std::optional<Json> report = daemon->Receive(kStatusTimeout)) return std::move(*report);
    if (ConnectToDaemon(data)) {
      throw Problem(fmt::format("the daemon for \"{}\" does not answer", data.path),
                    "It may be recovering, or waiting for the disk.",
                    fmt::format("Its log is \"{}\".", DaemonLogPath(data)));
    }
  }
  const bool has_mounts = !MountTable(data).List().empty();
  if (has_mounts && !TryDaemonLock(data)) {
    throw Problem(
        fmt::format("cannot reach the daemon for \"{}\"", data.path),
        "It is starting or stopping, or its socket was deleted.",
        "A deleted socket comes back when a server starts. \"clogfs unmount\" can do without it.");
  }
  return UnmountedReport(data, has_mounts);
}

}  // namespace clogfs
