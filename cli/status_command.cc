#include <fmt/core.h>

#include <ostream>

#include "cli/data_directory_option.h"
#include "cli/program.h"
#include "cli/prometheus.h"
#include "fusefs/owner.h"
#include "fusefs/status_report.h"

namespace clogfs {
namespace {

std::string Shown(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string Row(const char* label, const std::string& value) {
  return fmt::format("  {:<12}{}\n", label, value);
}

std::string ServerRow(const Json& report) {
  if (report.at("server_pid").is_null()) {
    return Row("server",
               report.at("resting") == true ? "stopped; the daemon rests" : "not running");
  }
  std::string text = "PID " + Shown(report.at("server_pid"));
  if (report.at("server_bypassing")) {
    text += " is BYPASSING clogfs: it works on the native files, unprotected";
  } else if (report.at("mounted")) {
    text +=
        fmt::format("; its segment fsyncs are {}deferred", report.at("deferring") ? "" : "not ");
  }
  return Row("server", text);
}

std::string SpaceRow(const Json& report) {
  const auto share = [&](const char* key) {
    return report.at(key).is_null() ? "an unknown share"
                                    : fmt::format("{:.1f}%", 100 * report.value(key, 0.0));
  };
  return Row("space used", fmt::format("{} of XIDs, {} of multixacts, {} of multixact members",
                                       share("xid_space_used"), share("multixact_space_used"),
                                       share("member_space_used")));
}

std::string LatencyRows(const Json& latencies) {
  std::string text;
  for (const auto& [operation, histogram] : latencies.items()) {
    const double count = histogram.at("count");
    if (count == 0) continue;
    std::string bound_text;
    for (const auto& [bound, within] : histogram.at("buckets").items()) {
      if (within < 0.99 * count) continue;
      bound_text = fmt::format(", 99% within {:g} ms", 1000 * std::stod(bound));
      break;
    }
    text += Row(text.empty() ? "latency" : "",
                fmt::format("{:<15}mean {:.3f} ms{}", operation,
                            1000 * histogram.value("sum_seconds", 0.0) / count, bound_text));
  }
  return text;
}

std::string StatusText(const Json& report) {
  const auto get = [&](const char* key) { return Shown(report.at(key)); };
  if (report.at("dead_mounts")) {
    return fmt::format(
        "The daemon for \"{}\" has died. Its mounts answer \"Transport endpoint is not "
        "connected\".\n\"clogfs mount\" and \"clogfs unmount\" both clear them. Its log is "
        "\"{}\".\n",
        get("data_directory"), get("log_file"));
  }
  if (!report.at("mounted")) {
    return fmt::format("clogfs is not mounted on \"{}\".\n", get("data_directory")) +
           ServerRow(report) + SpaceRow(report);
  }

  std::string text = fmt::format("clogfs is mounted on \"{}\".\n", get("data_directory"));
  const auto row = [&](const char* label, const std::string& value) { text += Row(label, value); };
  row("PostgreSQL", get("postgres_version"));
  row("mode", get("mode"));
  text += ServerRow(report);
  const std::string keeper =
      report.at("keeper_pid").is_null() ? "the keeper has died" : "keeper PID " + get("keeper_pid");
  row("daemon", fmt::format("{}, worker PID {}", keeper, get("worker_pid")));
  row("protection", report.at("protected") ? "on" : "OFF: " + get("unprotected_reason"));
  row("pages", fmt::format("{} recorded, {} unprotected, {} healed, {} lost", get("pages_recorded"),
                           get("pages_unprotected"), get("pages_healed"), get("pages_lost")));
  row("writes",
      fmt::format("{} of SLRU pages, {} of pg_control", get("page_writes"), get("control_writes")));
  row("fsyncs",
      fmt::format("{} received, {} deferred", get("fsyncs_received"), get("fsyncs_deferred")));
  row("barriers", fmt::format("{} through {}, {} failed; {} files synced, at most {} in one",
                              get("barriers"), get("sync_method"), get("barriers_failed"),
                              get("files_synced"), get("largest_barrier_files")));
  text += LatencyRows(report.at("latencies")) + SpaceRow(report);
  row("log", get("log_file"));
  return text;
}

class StatusCommand final : public Command {
 public:
  Description Describe() override {
    return {"status",
            "Show the state and the counters; exits with 3 if not mounted",
            "  clogfs status -D /var/lib/postgresql/15/main\n"
            "  clogfs status --format json | jq .fsyncs_deferred\n"
            "  clogfs status --format prometheus > clogfs.prom",
            {data_.Describe(),
             {"--format", "FORMAT", "The form of the output (default: text)",
              Option::Choice{&format_, {"text", "json", "prometheus"}}}}};
  }

  ExitCode Run(Console console) override {
    const DataDirectory data = data_.Find();
    RequireRootOrOwner(data);
    Json report;
    try {
      report = FetchStatus(data);
    } catch (const std::exception&) {
      // With no metrics at all, no alert could tell of it.
      if (format_ == "prometheus") console.out << Formatted(data, nullptr);
      throw;
    }
    console.out << Formatted(data, report);
    if (!console.out.flush()) throw Problem("could not write to standard output");
    return report.at("mounted") ? ExitCode::kDone : ExitCode::kNotMounted;
  }

 private:
  std::string Formatted(const DataDirectory& data, const Json& report) const {
    if (format_ == "text") return StatusText(report);
    if (format_ == "json") return JsonText(report, 2) + "\n";
    return PrometheusText(data.path, report, std::chrono::system_clock::now());
  }

  DataDirectoryOption data_;
  std::string format_ = "text";
};

}  // namespace

std::unique_ptr<Command> MakeStatusCommand() { return std::make_unique<StatusCommand>(); }

}  // namespace clogfs
