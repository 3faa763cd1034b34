#include "clogengine/engine.h"

namespace clogfs {

Engine::Engine(EngineWorld world, const EngineSettings& settings)
    : world_(std::move(world)),
      settings_(settings),
      lifecycle_(world_, settings_),
      journal_(world_, settings_, lifecycle_),
      lineage_(world_, lifecycle_, journal_),
      segments_(world_, settings_, lifecycle_, journal_, lineage_, counters_),
      barriers_(world_, lifecycle_, journal_, segments_),
      recovery_(world_, settings_, lifecycle_, journal_, lineage_, segments_, barriers_, counters_),
      maintenance_(world_, settings_, lifecycle_, journal_, segments_, barriers_, recovery_),
      pacer_(world_.clock, settings_, lifecycle_, journal_),
      gate_(world_, lifecycle_, journal_, lineage_, segments_, barriers_, maintenance_, counters_) {
  for (const auto& [slru, directory] : world_.files.slrus) {
    directories_.try_emplace(slru, slru, settings_.mode, lifecycle_, journal_, segments_,
                             counters_);
  }
  recovery_.Run();
}

void Engine::PrepareUnmount() {
  lifecycle_.On(EngineEvent::kUnmountBegan);
  maintenance_.AwaitStep();
  barriers_.Barrier();
  if (ServerRuns()) {
    // It will go on changing the native files, at first under the same pg_control.
    lifecycle_.Void("clogfs was unmounted under a running server");
  } else if (const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy()) {
    journal_.LogAndPublish(*copy, CleanStopRecord{});
  }
  journal_.SyncAll();
}

void Engine::CancelUnmount() { lifecycle_.On(EngineEvent::kUnmountCancelled); }

bool Engine::ServerUsesMounts() const {
  const std::shared_ptr<Server> server = lifecycle_.RunningServer();
  return server && server->UsesMounts();
}

bool Engine::IsKnownDamaged(SegmentId segment) const {
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  const std::optional<SegmentSummary> summary = copy ? copy->Summary(segment) : std::nullopt;
  return (summary && summary->provenance.condemned.any()) ||
         segments_.history().KnowsOfDamage(segment);
}

EngineStatus Engine::Status() {
  const std::shared_ptr<Server> server = lifecycle_.RunningServer();
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  const EngineState state = lifecycle_.Now();
  EngineStatus status{.mode = settings_.mode,
                      .sync_method = world_.disk.Method(),
                      .server_pid = server ? server->Pid() : 0,
                      .deferring = settings_.mode == Mode::kCheckpoint && state.MayDefer(),
                      .resting = state.Resting(),
                      .checkpoints_awaited = state.CheckpointsAwaited(),
                      .reserve_bytes = segments_.room().ReserveBytes(),
                      .copy_may_grow = segments_.room().MayGrow(),
                      .why_unprotected = lifecycle_.WhyOff(),
                      .barriers = journal_.group().Counts(),
                      .damage = segments_.history().Report(copy ? copy->Condemned()
                                                                : std::map<SegmentId, PageSet>()),
                      .scrub = maintenance_.Scrubbed()};
  for (const SegmentId segment : ListSegments(segments_.natives())) {
    const std::optional<FileStatus> file =
        segments_.natives().at(segment.slru).Stat(SegmentName(segment));
    if (!file || !S_ISREG(file->st_mode)) continue;
    const std::optional<SegmentSummary> summary = copy ? copy->Summary(segment) : std::nullopt;
    const PageNumber recorded = summary ? summary->Pages() : 0;
    status.pages_recorded += recorded;
    status.pages_unprotected += std::max(PagesIn(file->st_size), recorded) - recorded;
  }
  return status;
}

}  // namespace clogfs
