#include "lab/bench/results.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

namespace clogfs::lab {
namespace {

std::string Figure(double value) {
  return std::abs(value) >= 100 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

}  // namespace

double Quantile(Samples samples, double share) {
  std::sort(samples.begin(), samples.end());
  const double place = share * static_cast<double>(samples.size() - 1);
  return std::lerp(samples.at(std::floor(place)), samples.at(std::ceil(place)),
                   place - std::floor(place));
}

double Deviation(const Samples& samples) {
  const auto count = static_cast<double>(samples.size());
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  return std::sqrt(squares / count);
}

void Results::Add(const std::string& metric, const std::string& contender, double sample) {
  for (Cell& cell : cells_) {
    if (cell.metric == metric && cell.contender == contender) return cell.samples.push_back(sample);
  }
  cells_.push_back({metric, contender, {sample}});
}

const Samples& Results::SamplesOf(const std::string& metric, const std::string& contender) const {
  for (const Cell& cell : cells_) {
    if (cell.metric == metric && cell.contender == contender) return cell.samples;
  }
  throw std::logic_error(fmt::format("{} was not measured for {}", metric, contender));
}

void Results::AtLeast(const std::string& what, double value, double bound) {
  targets_.push_back({what, value, "at least", bound, value >= bound});
}

void Results::AtMost(const std::string& what, double value, double bound) {
  targets_.push_back({what, value, "at most", bound, value <= bound});
}

std::string Results::Table() const {
  std::vector<std::string> metrics;
  for (const Cell& cell : cells_) {
    if (std::count(metrics.begin(), metrics.end(), cell.metric) == 0)
      metrics.push_back(cell.metric);
  }
  std::string text = fmt::format("{}: {}\n", workload_, setting_);
  for (const std::string& metric : metrics) {
    std::string label = metric;
    for (const Cell& cell : cells_) {
      if (cell.metric != metric) continue;
      text += fmt::format("  {:<49}{:<12}{:>9}  ({} to {})\n", std::exchange(label, ""),
                          cell.contender, Figure(Median(cell.samples)),
                          Figure(Quantile(cell.samples, 0)), Figure(Quantile(cell.samples, 1)));
    }
  }
  return text;
}

std::string Results::Targets() const {
  std::string text;
  for (const Target& target : targets_) {
    text += fmt::format("  {:<7}{}: {} (target: {} {})\n", target.met ? "met" : "MISSED",
                        target.what, Figure(target.value), target.relation, Figure(target.bound));
  }
  return text;
}

std::string JsonOf(const std::vector<Results>& all) {
  using Json = nlohmann::ordered_json;
  Json workloads = Json::array();
  for (const Results& results : all) {
    Json workload = {{"workload", results.workload_},
                     {"setting", results.setting_},
                     {"metrics", Json::object()},
                     {"targets", Json::array()}};
    for (const Results::Cell& cell : results.cells_) {
      workload["metrics"][cell.metric][cell.contender] = {{"median", Median(cell.samples)},
                                                          {"least", Quantile(cell.samples, 0)},
                                                          {"greatest", Quantile(cell.samples, 1)},
                                                          {"samples", cell.samples}};
    }
    for (const Results::Target& target : results.targets_) {
      workload["targets"].push_back({{"what", target.what},
                                     {"value", target.value},
                                     {"relation", target.relation},
                                     {"bound", target.bound},
                                     {"met", target.met}});
    }
    workloads.push_back(workload);
  }
  return Json{{"clogfs_version", CLOGFS_VERSION}, {"workloads", workloads}}.dump(2) + "\n";
}

}  // namespace clogfs::lab
