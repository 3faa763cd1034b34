// Tells a figure that grows from one that warms up and then goes up and down.
//
// The first third of the samples is the warm-up, in which the caches fill. A figure grew if its
// median in the last third lies above its peak in the middle third, by more than an allowance.

#pragma once

#include "lab/bench/results.h"

namespace clogfs::lab {

struct Trend {
  double middle_peak = 0;
  double last_median = 0;

  bool Grew(double allowance) const { return last_median > middle_peak + allowance; }
};

// There must be three samples or more, taken at even intervals.
inline Trend TrendOf(const Samples& samples) {
  const auto third = std::ssize(samples) / 3;
  const auto last = samples.end() - third;
  return {Quantile({last - third, last}, 1), Median({last, samples.end()})};
}

}  // namespace clogfs::lab
