// Holds a rescued cluster against the ledger, and against what clogfs said of it. Each of these
// throws a Problem for what is wrong.

#pragma once

#include "lab/drills/follower.h"

namespace clogfs::lab::drills {

// Returns how the rescue ended, in words.
std::string JudgeRescue(const Accident& accident, const Scene& scene, const Books& books,
                        const Transcript& transcript);

// Each returns whether that choice was offered as sound, and so has been tried.
bool TryPromotion(const Scene& scene, const Books& books, const Transcript& transcript);
bool TryRecovery(const Scene& scene, const Cluster& base, const Books& books,
                 const Transcript& transcript);

}  // namespace clogfs::lab::drills
