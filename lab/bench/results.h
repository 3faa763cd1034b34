// What a benchmark measured: for each metric and contender, one sample a round.

#pragma once

#include <string>
#include <vector>

namespace clogfs::lab {

using Samples = std::vector<double>;

// `share` runs from 0 for the least to 1 for the greatest. There must be a sample.
double Quantile(Samples samples, double share);
inline double Median(const Samples& samples) { return Quantile(samples, 0.5); }
double Deviation(const Samples& samples);

class Results {
 public:
  Results(std::string workload, std::string setting)
      : workload_(std::move(workload)), setting_(std::move(setting)) {}

  // A metric's name ends in its unit.
  void Add(const std::string& metric, const std::string& contender, double sample);
  const Samples& SamplesOf(const std::string& metric, const std::string& contender) const;
  double MedianOf(const std::string& metric, const std::string& contender) const {
    return Median(SamplesOf(metric, contender));
  }

  double Ratio(const std::string& metric, const std::string& over, const std::string& under) const {
    return MedianOf(metric, over) / MedianOf(metric, under);
  }
  void NoteOneCpu() { workload_ += "-one-cpu"; }

  // These note a target, and how it came out.
  void AtLeast(const std::string& what, double value, double bound);
  void AtMost(const std::string& what, double value, double bound);

  // The medians, each with the least and the greatest sample.
  std::string Table() const;
  std::string Targets() const;
  friend std::string JsonOf(const std::vector<Results>& all);

 private:
  struct Cell {
    std::string metric;
    std::string contender;
    Samples samples;
  };
  struct Target {
    std::string what;
    double value;
    std::string relation;
    double bound;
    bool met;
  };

  std::string workload_;
  std::string setting_;
  std::vector<Cell> cells_;  // In the order of their first samples.
  std::vector<Target> targets_;
};

std::string JsonOf(const std::vector<Results>& all);

}  // namespace clogfs::lab
