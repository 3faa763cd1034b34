// Makes pg_control again: from clogfs's copy if the WAL confirms that, and else from a checkpoint
// in the WAL.

#pragma once

#include "clogengine/audit/cluster/survey.h"
#include "clogengine/audit/trial/server_programs.h"
#include "clogengine/base/budget.h"

namespace clogfs {

// False for one that is only closed to us, or of a layout that clogfs does not know.
bool HasLostControlFile(const DataDirectory& data, const ServerPrograms& programs);

struct RemadeControl {
  Bytes image;
  // Such as: the checkpoint at 0/1500028. Empty if there was nothing to make it from, so that it
  // only has the build's constants.
  std::string source;
};

// `view` has no pg_control, and no survey. The sources count only if the own WAL has no checkpoint.
RemadeControl RemakeControl(const ClusterView& view, const std::vector<std::string>& source_paths,
                            const ServerPrograms& programs, const Budget& budget);

// The view that this pg_control would give.
ClusterView ViewWithControl(const ClusterView& view, const Bytes& image);

}  // namespace clogfs
