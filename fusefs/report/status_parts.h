// The parts of a status report that are more than one number. Their keys are a promise to users.

#pragma once

#include "clogengine/live/healing/damage_ledger.h"
#include "fusefs/ipc/channel.h"
#include "fusefs/report/activity.h"
#include "fusefs/report/daemon_history.h"

namespace clogfs {

Json LatenciesJson(const Activity& activity);
// Several keys of the report, which are all null without a history.
Json HistoryJson(const std::optional<History>& history);
Json HealedSegmentsJson(const DamageReport& damage, PostgresVersion version);
Json SegmentsJson(const PagesBySegment& segments, PostgresVersion version);

}  // namespace clogfs
