// Samples what the daemon takes of the machine, and says whether any of it grew.

#pragma once

#include <ostream>

#include "lab/bench/results.h"
#include "lab/rig.h"

namespace clogfs::lab {

class Gauges {
 public:
  Gauges(pid_t worker, pid_t keeper, const Path& state);

  // The names of the columns, on two lines with `indent` before the second.
  std::string Heading(const std::string& indent) const;
  // Returns the new values, as columns.
  std::string Sample();
  // Prints a line for each gauge. Returns those that grew, or none unless `judge`.
  std::vector<std::string> Report(bool judge, std::ostream& out) const;

 private:
  struct Gauge {
    std::string owner;
    std::string unit;
    double allowance;
    std::function<double()> read;
    Samples samples;
  };

  std::vector<Gauge> gauges_;
};

}  // namespace clogfs::lab
