#include "lab/bench/pgbench.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "clogengine/base/problem.h"

namespace clogfs::lab {
namespace {

double NumberAfter(const std::string& text, const std::string& label) {
  const size_t start = text.find(label);
  if (start == std::string::npos) throw Problem("pgbench did not print \"" + label + "\"", text);
  return std::stod(text.substr(start + label.size()));
}

// A line is: client, number, latency or "skipped", script, and the end in seconds and microseconds.
void ReadLog(const Path& path, PgbenchRun& run) {
  std::ifstream log(path);
  for (std::string line; std::getline(log, line);) {
    std::string ignored;
    std::string latency;
    double seconds = 0;
    double microseconds = 0;
    std::istringstream(line) >> ignored >> ignored >> latency >> ignored >> seconds >> microseconds;
    if (latency == "skipped") {
      ++run.skipped;
    } else {
      run.latencies_ms.push_back(std::stod(latency) / 1000);
      run.ends_s.push_back(seconds + microseconds / 1e6);
    }
  }
}

}  // namespace

double RateIn(const std::string& report) {
  return NumberAfter(report.substr(report.rfind("tps = ")), "tps = ");
}

PgbenchRun RunPgbench(const Cluster& cluster, const std::string& script,
                      std::vector<std::string> options) {
  const Path folder = cluster.LogFile().replace_filename("pgbench");
  remove_all(folder);
  MakeClusterFolder(folder);
  options.insert(options.begin(), {"-n", "-M", "prepared"});
  if (!script.empty()) {
    AppendToFile(folder / "script.sql", script);
    options.insert(options.end(), {"-f", "script.sql"});
  }
  Launch launch = cluster.Tool("pgbench", options);
  launch.directory = folder;
  const std::string report = RunOrThrow(launch);

  PgbenchRun run;
  run.transactions = NumberAfter(report, "transactions actually processed: ");
  run.per_second = RateIn(report);
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().filename().native().starts_with("pgbench_log")) ReadLog(entry.path(), run);
  }
  const double first = run.ends_s.empty() ? 0 : Quantile(run.ends_s, 0);
  for (double& end : run.ends_s) end -= first;
  return run;
}

}  // namespace clogfs::lab
