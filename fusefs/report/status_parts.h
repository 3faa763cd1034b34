// The parts of a status report that are more than one number. Their keys are a promise to users.

#pragma once

#include "clogengine/live/damage_history.h"
#include "fusefs/ipc/channel.h"
#include "fusefs/report/activity.h"

namespace clogfs {

Json LatenciesJson(const Activity& activity);
Json HealedSegmentsJson(const DamageReport& damage, PostgresVersion version);
Json SegmentsJson(const std::map<SegmentId, PageSet>& segments, PostgresVersion version);

}  // namespace clogfs
