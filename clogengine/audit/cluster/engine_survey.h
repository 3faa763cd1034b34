// The survey inside the daemon. Each segment is looked at under its lock, so the native file and
// the copy are seen at the same moment.

#pragma once

#include "clogengine/audit/cluster/survey.h"

namespace clogfs {

class Engine;

std::unique_ptr<Survey> MakeEngineSurvey(Engine& engine);

}  // namespace clogfs
