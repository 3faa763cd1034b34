// Whether the directories and files that a server needs are there, and open to it. Most directories
// are often empty, so a copy through git or an object store drops them.

#pragma once

#include "clogengine/audit/judge/file_rules.h"

namespace clogfs {

// Those of the SLRUs included, and the access to pg_control.
std::vector<Finding> JudgeDirectories(const ClusterView& view);

// Adds what is wrong with the SLRU's directory and files, apart from their pages. Empty if the
// directory is there and cannot be listed.
std::optional<SegmentsFacts> SurveySlru(const ClusterView& view, Slru slru, const Meter& meter,
                                        std::vector<Finding>& findings, Coverage& coverage);

}  // namespace clogfs
