// A snapshot of a protected cluster is put back, file by file and in any order, while clogfs is
// mounted or not. The next server must get what it would natively. As a control, some trials have a
// power cut instead, which clogfs must not take for a restore.

#pragma once

#include <cstdint>
#include <map>
#include <string_view>

namespace clogfs::sim {

// By outcome.
using RestoreTally = std::map<std::string_view, uint64_t>;

// Throws a Violation.
void RunRestoreTrial(uint64_t seed, RestoreTally& tally);

}  // namespace clogfs::sim
