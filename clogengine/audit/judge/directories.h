// The directories that a server needs. Most are often empty, so a copy through git or an object
// store drops them.

#pragma once

#include "clogengine/audit/judge/findings.h"

namespace clogfs {

// One finding for each that is not there, the SLRUs' included.
std::vector<Finding> CheckDirectories(const DataDirectory& data, Directory& folder);

// With its parent, if that is missing too. Durable when this returns.
void MakeServerDirectory(Disk& disk, Directory& folder, const std::string& path);

}  // namespace clogfs
