// Carries out one plan on twin clusters, and judges clogfs's twin by the native one.

#pragma once

#include <ostream>

#include "lab/mishaps/origins.h"
#include "lab/mishaps/plan.h"

namespace clogfs::lab::mishaps {

struct Journal {
  std::ostream& story;   // Each action, and what came of it.
  std::ostream& events;  // A line for each thing to count.
};

// Needs a sandbox to itself. Throws a Problem if clogfs's twin does worse.
void RunSequence(const Plan& plan, const Origins& origins, const Path& clogfs, const Path& scratch,
                 Journal journal);

}  // namespace clogfs::lab::mishaps
