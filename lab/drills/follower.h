// An administrator who only pastes what clogfs prints, beginning with the hint of a deep check.

#pragma once

#include "lab/drills/accident.h"

namespace clogfs::lab::drills {

inline constexpr size_t kMostCommands = 4;

struct Transcript {
  bool Has(std::string_view words) const { return text.find(words) != std::string::npos; }

  std::string text;     // The commands, and all that they printed.
  size_t commands = 0;  // Lines that were pasted.
  int exit_code = 0;    // Of the last clogfs.
  bool has_accepted_loss = false;
};

Outcome CheckDeeply(const Scene& scene, bool with_sources);
// Stops where no command is printed, or after one too many. If it `accepts_loss`, it also takes
// the last resort.
void FollowHints(const Scene& scene, bool accepts_loss, Transcript& transcript);

}  // namespace clogfs::lab::drills
