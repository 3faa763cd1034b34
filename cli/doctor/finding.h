#pragma once

#include <string>
#include <vector>

namespace clogfs::doctor {

struct Finding {
  enum class Level {
    kOk,
    kNote,     // Worth knowing. Nothing needs doing.
    kWarning,  // clogfs can run, but something deserves attention.
    kProblem,  // clogfs cannot do its job, or the cluster is in danger.
  };

  std::string check;  // A promise to users.
  Level level = Level::kOk;
  std::string message;
  std::string hint;
};

using Level = Finding::Level;
using Findings = std::vector<Finding>;

}  // namespace clogfs::doctor
