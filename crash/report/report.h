// The result of a run, for people and for CI.

#pragma once

#include "clogengine/base/problem.h"
#include "crash/report/account.h"
#include "crash/search/search.h"

namespace clogfs::crash {

// What was run.
struct Heading {
  std::string name;  // The script's, or the workload.
  std::string model;
  uint64_t seed = 0;
  std::string kept;  // The trace's folder, as the user named it. Empty if there is none.
};

struct Report {
  const Heading& heading;
  const History& history;
  const Findings& findings;
};

// In text, each fault is told when it is found, and the summary follows.
std::string TextOf(const Heading& heading, const History& history, const Fault& fault);
std::string SummaryOf(const Report& report);

std::string JsonOf(const Report& report);
std::string JunitOf(const Report& report);
// For a run that has come to no result.
std::string JsonOf(const Problem& problem);
std::string JunitOf(const Heading& heading, const Problem& problem);

// When the power went, and what was lost.
std::string TextOf(const Account& account);

}  // namespace clogfs::crash
