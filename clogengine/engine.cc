#include "clogengine/engine.h"

namespace clogfs {

Engine::Engine(EngineWorld world, const EngineSettings& settings)
    : world_(std::move(world)),
      settings_(settings),
      group_(world_.disk),
      control_(world_.files.control),
      servers_(world_.servers, world_.handover),
      state_(world_.files.global, world_.disk, world_.open_store, settings_),
      trash_(world_.files.global, world_.disk, world_.clock, world_.version, settings_),
      protection_(state_, group_, servers_, world_.handover, world_.clock, doorbell_, settings_),
      lineage_(control_, world_.version, world_.read_wal, servers_, protection_,
               world_.kernel_cache, world_.clock),
      history_(world_.version, world_.clock),
      healer_(natives_, lineage_, protection_, servers_, world_.kernel_cache, trash_, history_,
              counters_),
      segments_(natives_, protection_, healer_, history_, servers_, trash_, control_, world_.clock),
      mender_(natives_, segments_, protection_, healer_, lineage_, history_, world_.clock),
      sentry_(world_.watch, natives_, mender_, protection_, servers_),
      gate_({control_, natives_, servers_, protection_, sentry_, lineage_, group_,
             world_.kernel_cache, doorbell_, counters_, [this] { maintenance_.AwaitRest(); },
             [this](bool starting) { maintenance_.AdmitServer(starting); }},
            world_.version),
      start_gate_(world_.inspect, world_.files, control_, history_, settings_),
      recovery_({world_.version, world_.files, natives_, control_, servers_, world_.handover,
                 state_, protection_, gate_, sentry_, mender_, lineage_, start_gate_, history_,
                 trash_, counters_}),
      scrubber_(natives_, mender_, sentry_, servers_, world_.clock, settings_),
      maintenance_({state_, servers_, group_, protection_, recovery_, sentry_, scrubber_, trash_,
                    world_.clock, settings_}) {
  for (const auto& [slru, directory] : world_.files.slrus) {
    NativeDirectory& native =
        natives_.try_emplace(slru, directory, SlruPath(slru, world_.version), group_).first->second;
    directories_.try_emplace(slru, slru, native, segments_, protection_, servers_, settings_.mode,
                             counters_);
  }
  recovery_.AtMount();
}

void Engine::PrepareUnmount() {
  servers_.SetUnmounting(true);
  maintenance_.SetUnmounting(true);
  sentry_.Barrier();
  if (ServerRuns()) {
    // It will go on changing the native files, at first under the same pg_control.
    protection_.Void("clogfs was unmounted under a running server");
  } else if (const std::shared_ptr<SecondCopy> copy = protection_.Copy()) {
    protection_.LogAndPublish(*copy, CleanStopRecord{});
  }
  protection_.Barrier();
}

void Engine::CancelUnmount() {
  servers_.SetUnmounting(false);
  maintenance_.SetUnmounting(false);
}

std::shared_ptr<SecondCopy> Engine::TrustedCopy() {
  const std::shared_ptr<SecondCopy> copy = protection_.Copy();
  const bool ungated_server_runs = servers_.UngatedServerRuns();
  return copy && !DoubtAbout({control_.IsRecordedIn(*copy), ungated_server_runs}) ? copy : nullptr;
}

bool Engine::ServerUsesMounts() const {
  const std::shared_ptr<Server> server = servers_.Running();
  return server && server->UsesMounts();
}

bool Engine::IsKnownDamaged(SegmentId segment) const {
  const std::shared_ptr<SecondCopy> copy = protection_.Copy();
  const std::optional<SegmentSummary> summary = copy ? copy->Summary(segment) : std::nullopt;
  return (summary && summary->provenance.condemned.any()) || history_.KnowsOfDamage(segment);
}

EngineStatus Engine::Status() {
  const std::shared_ptr<Server> server = servers_.Running();
  const std::shared_ptr<SecondCopy> copy = protection_.Copy();
  EngineStatus status{
      .mode = settings_.mode,
      .sync_method = world_.disk.Method(),
      .server_pid = server ? server->Pid() : 0,
      .deferring = settings_.mode == Mode::kCheckpoint && servers_.Deferring(),
      .resting = servers_.Resting(),
      .why_unprotected = protection_.WhyOff(),
      .barriers = group_.Counts(),
      .damage = history_.Report(copy ? copy->Condemned() : std::map<SegmentId, PageSet>()),
      .scrub = scrubber_.Progress()};
  for (const SegmentId segment : ListSegments(natives_)) {
    const std::optional<FileStatus> file = natives_.at(segment.slru).Stat(SegmentName(segment));
    if (!file || !S_ISREG(file->st_mode)) continue;
    const std::optional<SegmentSummary> summary = copy ? copy->Summary(segment) : std::nullopt;
    const PageNumber recorded = summary ? summary->Pages() : 0;
    status.pages_recorded += recorded;
    status.pages_unprotected += std::max(PagesIn(file->st_size), recorded) - recorded;
  }
  return status;
}

}  // namespace clogfs
