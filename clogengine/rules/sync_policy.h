// Which syncs may wait, and which writes of pg_control need a barrier first.

#pragma once

#include <optional>
#include <string_view>

#include "clogengine/base/settings.h"
#include "clogengine/pg/control_file.h"
#include "clogengine/pg/version.h"
#include "iosched/group_commit.h"

namespace clogfs {

constexpr std::string_view ModeName(Mode mode) {
  return mode == Mode::kCheckpoint ? "checkpoint" : "strict";
}

enum class SyncAction {
  kDefer,
  kSyncData,  // The native files' bytes. Their times and the log wait for the next barrier.
  kBarrier,
};

constexpr SyncScope ScopeOf(SyncAction action) {
  return action == SyncAction::kSyncData ? SyncScope::kData : SyncScope::kEverything;
}

struct SyncRequest {
  enum class Target { kSegment, kOtherFile, kDirectory };
  Target target;
  // The caller is part of a live server whose checkpoints are known to pass through the gate.
  bool from_gated_server;
};

// WAL replay rewrites whatever the server changed since the checkpoint that pg_control names, so
// its segment fsyncs may wait for the next one, and never need the log. Its directory fsyncs may
// not wait: after them it makes pg_twophase files durable, and at start it looks those up before it
// replays anything.
constexpr SyncAction ActionFor(const SyncRequest& request, Mode mode) {
  const bool replayable =
      request.from_gated_server && request.target == SyncRequest::Target::kSegment;
  if (!replayable) return SyncAction::kBarrier;
  return mode == Mode::kCheckpoint ? SyncAction::kDefer : SyncAction::kSyncData;
}

// A standby rewrites pg_control often, only to move minRecoveryPoint. Replay then still starts
// from the same place and needs the same pages. Any other field may vouch for a page that is in no
// WAL record, as track_commit_timestamp does, so whole images are compared.
inline bool NeedsBarrier(ByteView before, ByteView after, PostgresVersion version) {
  const std::optional<Bytes> rest = WithoutRecoveryPoint(before, version);
  return !rest || rest != WithoutRecoveryPoint(after, version);
}

}  // namespace clogfs
