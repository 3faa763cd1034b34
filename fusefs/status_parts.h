// The parts of a status report that are more than one number. Their keys are a promise to users.

#pragma once

#include "clogengine/damage_history.h"
#include "fusefs/activity.h"
#include "fusefs/channel.h"

namespace clogfs {

Json LatenciesJson(const Activity& activity);
Json HealedSegmentsJson(const DamageReport& damage, PostgresVersion version);
Json SegmentsJson(const std::map<SegmentId, PageSet>& segments, PostgresVersion version);

}  // namespace clogfs
