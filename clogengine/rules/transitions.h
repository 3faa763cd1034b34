// The engine's states, and how each event changes them.

#pragma once

namespace clogfs {

struct EngineState {
  enum class Copy {
    kLoading,
    kProtected,
    kVoid,
    // Someone else is at work on the files, and only a server's start shows that they have
    // finished.
    kVoidUntilServer,
  };
  enum class Server {
    kNone,       // None has come through the gate, though one may be running without it.
    kAdmitting,  // It waits for its first read of the gate, while the files are judged.
    kGated,
    kDeferring,  // It has written pg_control, so its checkpoints are known to come this way.
    // Tools such as pg_rewind may now delete the state, and fail if new files appear in it.
    kResting,
    // The mounts came under a running server, which may still use files that it opened before. A
    // checkpoint waits for every SLRU write, so none is left after one that began since. The first
    // that the gate sees may have begun earlier.
    kAwaitingTwoCheckpoints,
    kAwaitingOneCheckpoint,
  };

  Copy copy = Copy::kLoading;
  Server server = Server::kNone;
  bool unmounting = false;
  bool void_unsynced = false;     // A crash could still bring the marker back.
  bool unlogged_changes = false;  // Changes since the last good sync may be missing from the log.
  // The copy was adopted with no server, under standing mounts or after a crash, and may have
  // caught a restore half done. Until a server starts, it gives way to any change of the native
  // files.
  bool provisional = false;

  bool operator==(const EngineState&) const = default;

  constexpr bool MayDefer() const { return server == Server::kDeferring && !unmounting; }
  constexpr bool GatedServerRuns() const {
    return server == Server::kGated || server == Server::kDeferring;
  }
  constexpr bool Resting() const { return server == Server::kResting; }
  constexpr bool MayCreateFiles() const { return !Resting(); }
  constexpr int CheckpointsAwaited() const {
    return server == Server::kAwaitingTwoCheckpoints  ? 2
           : server == Server::kAwaitingOneCheckpoint ? 1
                                                      : 0;
  }
  constexpr bool Attaching() const { return CheckpointsAwaited() > 0; }
  constexpr bool AwaitsServer() const {
    return copy == Copy::kVoidUntilServer && !GatedServerRuns();
  }
};

enum class EngineEvent {
  kReplayed,
  kAdopted,
  kAdoptedProvisionally,
  kVoided,
  kVoidedUntilServer,
  kVoidSynced,
  kAllSynced,
  kServerRead,
  kServerAdmitted,
  kServerRefused,
  kServerWroteControl,
  kServerCheckpointed,
  kServerLeftMounts,
  kServerExited,
  kRewindBegan,
  kUnmountBegan,
  kUnmountCancelled,
};

struct Transition {
  EngineState state;
  bool unlinks_marker = false;  // That comes first. If it fails, the old state stands.
};

constexpr Transition Next(EngineState state, EngineEvent event) {
  using enum EngineState::Copy;
  using enum EngineState::Server;
  using enum EngineEvent;
  switch (event) {
    case kAdopted:
    case kAdoptedProvisionally:
      state.provisional = event == kAdoptedProvisionally;
      [[fallthrough]];
    case kReplayed:
      state.copy = kProtected;
      break;
    case kVoided:
    case kVoidedUntilServer:
      if (state.copy != kVoidUntilServer) {
        state.copy = event == kVoided ? kVoid : kVoidUntilServer;
      }
      state.void_unsynced = state.unlogged_changes = true;
      return {state, true};
    case kVoidSynced:
      state.void_unsynced = false;
      break;
    case kAllSynced:
      if (state.copy == kProtected) state.unlogged_changes = false;
      break;
    case kServerRead:
      state.server = kAdmitting;
      break;
    case kServerAdmitted:
      if (state.server == kAdmitting) state.server = kGated;
      state.provisional = false;
      break;
    case kServerWroteControl:
      if (state.server == kGated) state.server = kDeferring;
      break;
    case kServerCheckpointed:
      if (state.server == kGated || state.server == kAwaitingOneCheckpoint) {
        state.server = kDeferring;
      } else if (state.server == kAwaitingTwoCheckpoints) {
        state.server = kAwaitingOneCheckpoint;
      }
      break;
    case kServerLeftMounts:
      state.server = kNone;
      break;
    case kServerExited:
      if (state.server != kNone) state.server = kResting;
      break;
    case kServerRefused:
    case kRewindBegan:
      state.server = kResting;
      break;
    case kUnmountBegan:
    case kUnmountCancelled:
      state.unmounting = event == kUnmountBegan;
      break;
  }
  return {state};
}

}  // namespace clogfs
