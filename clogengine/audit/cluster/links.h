// Whether a path in a data directory leads into another cluster, as a copy's links lead to the
// original's tablespaces and WAL. Nothing says whose a linked folder is, so this goes by signs.

#pragma once

#include <functional>
#include <vector>

#include "clogengine/pg/data_directory.h"

namespace clogfs {

// Takes a path from the data directory, of a folder or of a file that is changed in place. Says
// what shows it to be another's too, or nothing. A null test finds none.
using LinkTest = std::function<std::string(const std::string& path)>;

// Those where Debian, PGDG and the official image put them, and those in which a process works.
std::vector<std::string> ClustersOfThisHost();

// `others` are clusters that the user has named.
LinkTest MakeLinkTest(const DataDirectory& data, const std::vector<std::string>& others,
                      bool server_runs = false);

}  // namespace clogfs
