#include "fusefs/report/status_report.h"

#include <fmt/core.h>

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/host/linux_servers.h"
#include "clogengine/pg/headroom.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/report/daemon_log.h"
#include "fusefs/report/status_parts.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

Json Running(PostgresVersion version, const DaemonFacts& daemon, const EngineStatus& engine,
             const Counters& counters) {
  const bool is_protected = engine.why_unprotected.empty();
  const std::optional<Clock::Date> scrubbed = engine.scrub.last_pass_ended;
  return {{"clogfs_version", CLOGFS_VERSION},
          {"mode", ModeName(engine.mode)},
          {"sync_method", engine.sync_method},
          {"mounts_hidden", daemon.hides},
          {"exposed_pids", Json::array()},
          {"keeper_pid", daemon.keeper_pid != 0 ? Json(daemon.keeper_pid) : Json()},
          {"worker_pid", daemon.worker_pid},
          {"worker_restarts", daemon.worker_restarts},
          {"spare_pid", daemon.spare_pid != 0 ? Json(daemon.spare_pid) : Json()},
          {"keeper_restarts", daemon.keeper_restarts},
          {"upgrades", daemon.upgrades},
          {"checkpoints_awaited", engine.checkpoints_awaited},
          {"reserve_bytes", engine.reserve_bytes},
          {"copy_may_grow", engine.copy_may_grow},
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
          {"copies_mended", engine.damage.copies_mended},
          {"healed_segments", HealedSegmentsJson(engine.damage, version)},
          {"lost_segments", SegmentsJson(engine.damage.lost, version)},
          {"replaced_segments", SegmentsJson(engine.damage.replaced, version)},
          {"pages_damaged", engine.damage.pages_damaged},
          {"damaged_segments", SegmentsJson(engine.damage.damaged, version)},
          {"doubt", engine.damage.doubt.empty() ? Json() : Json(engine.damage.doubt)},
          {"adoptions", counters.adoptions.load()},
          {"scrub_passes", engine.scrub.passes},
          {"scrub_segments", engine.scrub.segments},
          {"scrub_segments_done", engine.scrub.segments_done},
          {"last_scrub_timestamp_seconds",
           scrubbed ? Json(std::chrono::system_clock::to_time_t(*scrubbed)) : Json()}};
}

Json Space(const SpaceUsed& used) {
  const auto or_null = [](std::optional<double> share) { return share ? Json(*share) : Json(); };
  return {{"xid_space_used", or_null(used.xids)},
          {"multixact_space_used", or_null(used.multixacts)},
          {"member_space_used", or_null(used.members)}};
}

SpaceUsed ReadSpaceUsed(Directory& data, File& control_file, Directory& offsets,
                        PostgresVersion version) {
  try {
    const std::optional<ControlFile> control =
        ParseControlFile(ReadLiveControlImage(control_file, version), version);
    if (control) {
      return SpaceUsedBy(WithTrueOldestXid(*control, data, version), MembersSlru(version),
                         FirstMemberOf(control->oldest_multixact, OffsetsSlru(version), offsets));
    }
  } catch (const std::system_error&) {
    // A failing disk is when the rest of the report matters most.
  }
  return {};
}

}  // namespace

Json StatusIdentity(const DataDirectory& data, bool mounted, bool dead_mounts) {
  return {{"mounted", mounted},
          {"dead_mounts", dead_mounts},
          {"data_directory", data.path},
          {"postgres_version", data.version.Name()},
          {"log_file", DaemonLogPath(data)}};
}

Json BlankReport(const DataDirectory& data, bool dead_mounts) {
  Json unknown = Running(data.version, {}, {}, {});
  unknown.update(Space({}));
  for (Json& value : unknown) value = nullptr;
  Json report = StatusIdentity(data, false, dead_mounts);
  report.update(unknown);
  report["server_running"] = false;
  report["server_bypassing"] = false;
  report["latencies"] = nullptr;
  report.update(HistoryJson(std::nullopt));
  return report;
}

Json UnmountedReport(const DataDirectory& data, bool has_mounts) {
  const AsOwner as_owner(data);
  const std::unique_ptr<Directory> folder = OpenLinuxDirectory(data.path);
  const std::shared_ptr<Server> server = MakeLinuxServers(data)->Find();
  const bool expected = server && HasAnyState(*folder->OpenDirectory("global/."));
  // With nothing mounted here, a server that sees other files than we do has mounts of its own.
  const bool visible = server && server->Pid() != 0;
  const bool dead_mounts =
      has_mounts || (expected && visible && !server->UsesMounts() && server->Alive());
  Json report = BlankReport(data, dead_mounts);
  report["server_running"] = server != nullptr;
  if (visible) report["server_pid"] = server->Pid();
  report["server_bypassing"] = expected && !dead_mounts;
  report.update(HistoryJson(DaemonHistory::Read(data)));
  if (has_mounts) return report;
  try {
    const auto offsets =
        OpenLinuxDirectory(data.PathOf(SlruPath(OffsetsSlru(data.version), data.version)));
    report.update(Space(ReadSpaceUsed(*folder, *folder->Open(kControlFilePath, Access::kRead),
                                      *offsets, data.version)));
  } catch (const std::system_error&) {
    // An incomplete data directory is not mounted either. "clogfs doctor" says what it lacks.
  }
  return report;
}

Json MountedReport(const DataDirectory& data, const DaemonFacts& daemon, Engine& engine,
                   const NativeFiles& files, Activity& activity) {
  const EngineStatus status = engine.Status();
  Json report = StatusIdentity(data, true, false);
  report.update(Running(data.version, daemon, status, engine.counters()));
  report.update(Space(ReadSpaceUsed(*files.data, *files.control,
                                    *files.slrus.at(OffsetsSlru(data.version)), data.version)));
  const bool server_runs = status.server_pid != 0 || engine.ServerRuns();
  report["server_running"] = server_runs;
  // Asked twice, so that a server that starts or exits meanwhile does not count.
  report["server_bypassing"] = server_runs && !engine.ServerUsesMounts() && engine.ServerRuns();
  report["latencies"] = LatenciesJson(activity);
  report.update(HistoryJson(daemon.history));
  return report;
}

}  // namespace clogfs
