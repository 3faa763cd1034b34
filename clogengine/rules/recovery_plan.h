// Whether the copy may be trusted, what a mount does, and when the native files may be adopted.

#pragma once

#include <optional>
#include <string_view>

#include "clogengine/state/state_folder.h"

namespace clogfs {

struct LineageFacts {
  bool control_is_recorded = false;
  bool ungated_server_runs = false;
  bool has_backup_label = false;  // Looked at only when mounting.
};

// Empty if lineage is certain.
constexpr std::optional<const char*> DoubtAbout(const LineageFacts& facts) {
  if (!facts.control_is_recorded) return "pg_control is not the one that clogfs last saw";
  if (facts.ungated_server_runs) return "a server is running without clogfs";
  if (facts.has_backup_label) return "the data directory has a backup_label";
  return std::nullopt;
}

struct RecoveryPlan {
  enum class Action { kReplay, kAdopt };
  Action action;
  const char* reason;  // Why it adopts.
};

constexpr RecoveryPlan PlanRecovery(StateCondition state, const LineageFacts& lineage) {
  using Action = RecoveryPlan::Action;
  switch (state) {
    case StateCondition::kAbsent:
      return {Action::kAdopt, "there was no state"};
    case StateCondition::kUnreadable:
      return {Action::kAdopt, "the state could not be read"};
    case StateCondition::kVoid:
      return {Action::kAdopt, "the copy was no longer trusted"};
    case StateCondition::kValid:
      break;
  }
  const std::optional<const char*> doubt = DoubtAbout(lineage);
  return doubt ? RecoveryPlan{Action::kAdopt, *doubt} : RecoveryPlan{Action::kReplay, ""};
}

// Why it is off from a server's start until the first try at an adoption.
inline constexpr const char* kWhileStarting = "the server has only just started";
// Why protection is off from an attach until its adoption.
inline constexpr const char* kWhileAttaching = "clogfs was attached to a running server";

struct AdoptionFacts {
  bool mounts_in_place = true;
  bool ungated_server_runs = false;
  bool server_lost_writes = false;
  bool others_are_at_work = false;
};

// Empty if the native files may be recorded now.
constexpr std::optional<std::string_view> ObstacleToAdopting(const AdoptionFacts& facts) {
  // Our directories may no longer be the cluster's, and their record would roll the real ones back.
  if (!facts.mounts_in_place) return "an SLRU directory's path no longer leads into its mount";
  if (facts.ungated_server_runs) return "a server has not read pg_control through clogfs";
  // Whatever took the lost segment's place would pass for it.
  if (facts.server_lost_writes) return "a segment that the server was writing is lost";
  // The files of a restore that is half done would pass for a cluster.
  if (facts.others_are_at_work) return "the files are being changed, and no server has started";
  return std::nullopt;
}

}  // namespace clogfs
