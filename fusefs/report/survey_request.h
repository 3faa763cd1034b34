// Both ends of the control socket's "survey" command. While a daemon lives, only it can look at the
// native files without healing them, and without racing the server's writes.

#pragma once

#include "clogengine/audit/cluster/survey.h"
#include "fusefs/ipc/channel.h"

namespace clogfs {

class Engine;

Json AnswerSurvey(Engine& engine, const Json& request);

// Takes a request to the daemon, and returns its reply.
using SurveyExchange = std::function<Json(const Json& request)>;
std::unique_ptr<Survey> MakeDaemonSurvey(SurveyExchange exchange);

}  // namespace clogfs
