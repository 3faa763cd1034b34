#include "lab/soak/gauges.h"

#include <fmt/core.h>

#include "lab/soak/growth.h"
#include "lab/usage.h"

namespace clogfs::lab {

Gauges::Gauges(pid_t worker, pid_t keeper, const Path& state) {
  // The worker's heap moves in steps of a flush's size, its descriptors follow the catalog's files,
  // and its threads include io_uring's.
  gauges_ = {{"worker", "MiB", 2, [=] { return ResidentMib(worker); }},
             {"worker", "files", 2, [=] { return DescriptorCount(worker); }},
             {"worker", "threads", 1, [=] { return ThreadCount(worker); }},
             {"keeper", "MiB", 0.25, [=] { return ResidentMib(keeper); }},
             {"keeper", "files", 0, [=] { return DescriptorCount(keeper); }},
             {"keeper", "threads", 0, [=] { return ThreadCount(keeper); }},
             {"state", "MiB", 1, [=] { return DiskMib(state, state / "pgsql_tmp.trash"); }},
             {"trash", "MiB", 1, [=] { return DiskMib(state / "pgsql_tmp.trash"); }}};
}

std::string Gauges::Heading(const std::string& indent) const {
  std::string owners(indent.size(), ' ');
  std::string units = indent;
  for (const Gauge& gauge : gauges_) {
    owners += fmt::format("{:>8}", gauge.owner);
    units += fmt::format("{:>8}", gauge.unit);
  }
  return owners + "\n" + units;
}

std::string Gauges::Sample() {
  std::string columns;
  for (Gauge& gauge : gauges_) {
    gauge.samples.push_back(gauge.read());
    columns += fmt::format("{:>8.{}f}", gauge.samples.back(), gauge.unit == "MiB" ? 1 : 0);
  }
  return columns;
}

std::vector<std::string> Gauges::Report(bool judge, std::ostream& out) const {
  out << fmt::format("\n{:<16}{:>8}{:>22}{:>22}{:>11}\n", "", "peak", "middle third's peak",
                     "last third's median", "allowance");
  std::vector<std::string> grown;
  for (const Gauge& gauge : gauges_) {
    const std::string name = gauge.owner + " " + gauge.unit;
    const Trend trend = TrendOf(gauge.samples);
    const bool grew = judge && trend.Grew(gauge.allowance);
    if (grew) grown.push_back(name);
    const char* verdict = grew ? "GREW" : "no growth";
    out << fmt::format("{:<16}{:>8.1f}{:>22.1f}{:>22.1f}{:>11}  {}\n", name,
                       Quantile(gauge.samples, 1), trend.middle_peak, trend.last_median,
                       gauge.allowance, judge ? verdict : "not judged");
  }
  return grown;
}

}  // namespace clogfs::lab
