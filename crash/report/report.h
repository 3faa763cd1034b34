// The result of a run, for people and for CI.

#pragma once

#include "crash/report/account.h"
#include "crash/search/search.h"

namespace clogfs::crash {

struct Report {
  const History& history;
  const Findings& findings;
  std::string model;
  uint64_t seed = 0;
  std::string kept;  // The trace's folder, as the user named it. Empty if there is none.
};

std::string TextOf(const Report& report);
std::string JsonOf(const Report& report);
std::string JunitOf(const Report& report);

// When the power went, and what was lost.
std::string TextOf(const Account& account);

}  // namespace clogfs::crash
