#include "clogengine/engine.h"

#include "clogengine/live/takeover.h"

namespace clogfs {

Engine::Engine(EngineWorld world, const EngineSettings& settings)
    : world_(std::move(world)),
      settings_(settings),
      lifecycle_(world_, settings_),
      journal_(world_, settings_, lifecycle_),
      lineage_(world_, lifecycle_, journal_),
      files_(natives_, journal_.debts()),
      damage_(world_, lifecycle_, journal_.debts()),
      trash_(world_.files.global, world_.disk, world_.clock, world_.version, settings_),
      room_(world_.files.global, world_.clock, settings_, trash_),
      healer_(world_, lifecycle_, journal_, lineage_, files_, damage_, trash_, room_, counters_),
      segments_(world_, lifecycle_, journal_, lineage_, files_, damage_, trash_, room_, healer_,
                left_out_),
      barriers_(world_, lifecycle_, journal_, natives_, healer_),
      start_gate_(world_.inspect, world_.files, lineage_.control(), damage_, settings_),
      protection_(world_, lifecycle_, journal_, lineage_, natives_, damage_, trash_, room_, healer_,
                  barriers_, start_gate_, counters_),
      recovery_(world_, lifecycle_, journal_, lineage_, damage_, room_, healer_, start_gate_,
                protection_),
      scrubber_(world_.clock, settings_, lifecycle_, files_, healer_, left_out_, barriers_),
      maintenance_(world_, lifecycle_, journal_, trash_, room_, barriers_, protection_, recovery_,
                   scrubber_),
      pacer_(world_.clock, settings_, lifecycle_, journal_),
      gate_(world_, lifecycle_, journal_, lineage_, natives_, barriers_, maintenance_, counters_) {
  for (const auto& [slru, directory] : world_.files.slrus) {
    NativeDirectory& native =
        natives_.try_emplace(slru, directory, SlruPath(slru, world_.version), journal_.group())
            .first->second;
    directories_.try_emplace(slru, slru, native, settings_.mode, lifecycle_, journal_, segments_,
                             counters_);
  }
  if (world_.handover.mounted || lifecycle_.Attaching()) {
    Takeover(world_, lifecycle_, journal_, lineage_, natives_, damage_, healer_, protection_).Run();
  } else {
    recovery_.Mount();
  }
  lifecycle_.NoteServing();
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

EngineStatus Engine::Status() {
  const std::shared_ptr<Server> server = lifecycle_.RunningServer();
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  const EngineState state = lifecycle_.Now();
  EngineStatus status{
      .mode = settings_.mode,
      .sync_method = world_.disk.Method(),
      .server_pid = server ? server->Pid() : 0,
      .deferring = settings_.mode == Mode::kCheckpoint && state.MayDefer(),
      .resting = state.Resting(),
      .checkpoints_awaited = state.CheckpointsAwaited(),
      .reserve_bytes = room_.ReserveBytes(),
      .copy_may_grow = room_.MayGrow(),
      .why_unprotected = !copy && maintenance_.OwesAStep() ? kWhileStarting : lifecycle_.WhyOff(),
      .barriers = journal_.group().Counts(),
      .damage = damage_.Report(),
      .scrub = scrubber_.Progress()};
  for (const SegmentId segment : files_.List()) {
    const std::optional<FileStatus> file = files_.Stat(segment);
    if (!file || !S_ISREG(file->st_mode)) continue;
    const std::optional<SegmentSummary> summary = copy ? copy->Summary(segment) : std::nullopt;
    const PageNumber recorded = summary ? summary->Pages() : 0;
    status.pages_recorded += recorded;
    status.pages_unprotected += std::max(PagesIn(file->st_size), recorded) - recorded;
  }
  return status;
}

}  // namespace clogfs
