// Running the clogfs program, and judging its refusals.

#pragma once

#include "tests/cluster_fixture.h"

namespace clogfs::test {

using Words = std::vector<std::string>;

inline void ExpectError(const Outcome& outcome, int exit_code, const std::string& cause) {
  EXPECT_EQ(outcome.exit_code, exit_code) << outcome.err;
  EXPECT_TRUE(outcome.err.starts_with("clogfs: error: ")) << outcome.err;
  EXPECT_TRUE(Mentions(outcome.err, cause));
  EXPECT_EQ(outcome.out, "");
}

inline Outcome RunClogfs(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), rig::ClogfsBinary());
  return rig::Run({arguments});
}

}  // namespace clogfs::test
