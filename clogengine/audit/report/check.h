// What a command has checked, and what it has not, in words.

#pragma once

#include "clogengine/audit/judge/verdicts.h"

namespace clogfs {

struct CoverageInWords {
  std::vector<std::string> checked;
  std::vector<std::pair<std::string, std::string>> not_checked;  // A file, and what of it.
};

CoverageInWords AccountOf(const Coverage& coverage, PostgresVersion version);

}  // namespace clogfs
