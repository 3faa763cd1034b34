#pragma once

#include "clogengine/audit/cluster/survey.h"

namespace clogfs {

// Looks through the daemon if there is one, and else at the files themselves. Throws a Problem if
// mounts are in the way that no daemon answers for.
ClusterView ViewCluster(const DataDirectory& data);

}  // namespace clogfs
