#include "cli/prometheus.h"

#include <fmt/core.h>

#include <functional>
#include <utility>

#include "fusefs/report/status_verdict.h"

namespace clogfs {
namespace {

// A name that ends in _total is a counter, and any other a gauge.
struct Metric {
  const char* key;
  std::string_view name;
  const char* help;
};

// clang-format off
constexpr Metric kMetrics[] = {
    {"mounted", "mounted", "Whether a daemon serves this data directory."},
    {"dead_mounts", "dead_mounts", "Whether mounts are left from a daemon that died."},
    {"server_bypassing", "server_bypassing", "Whether a server runs without the mounts, in a cluster that is set up for clogfs."},
    {"xid_space_used", "xid_space_used_ratio", "Share of transaction IDs in use at the last checkpoint. Writes stop near 1."},
    {"multixact_space_used", "multixact_space_used_ratio", "Share of multixact IDs in use at the last checkpoint. Writes stop near 1."},
    {"member_space_used", "member_space_used_ratio", "Share of multixact member space in use at the last checkpoint. Writes stop near 1."},
    {"deferring", "deferring", "Whether the server's segment fsyncs are being deferred."},
    {"resting", "resting", "Whether the server has exited and no other has started."},
    {"protected", "protected", "Whether pages are logged and verified."},
    {"fuse_requests", "fuse_requests_total", "Requests from the kernel, on all mounts."},
    {"page_writes", "page_writes_total", "Whole SLRU pages written."},
    {"control_writes", "control_writes_total", "Writes of pg_control."},
    {"fsyncs_received", "fsyncs_received_total", "Fsyncs of any kind."},
    {"fsyncs_deferred", "fsyncs_deferred_total", "Fsyncs that returned at once."},
    {"barriers", "barriers_total", "Batches sent to the disk."},
    {"barriers_failed", "barriers_failed_total", "Batches in which a sync failed."},
    {"files_synced", "files_synced_total", "Files that those batches have synced."},
    {"largest_barrier_files", "largest_barrier_files", "The most files that one batch has synced."},
    {"pages_recorded", "pages_recorded", "Pages that are in the copy."},
    {"pages_unprotected", "pages_unprotected", "Pages that are not yet in the copy."},
    {"pages_healed", "pages_healed_total", "Pages put back from the copy."},
    {"pages_lost", "pages_lost", "Pages that are damaged in both the file and its copy."},
    {"pages_damaged", "pages_damaged", "Pages that are known to be damaged and have no good copy, or that differ from the copy and could be right."},
    {"adoptions", "adoptions_total", "Times that a new copy was started from the files as they were."},
    {"scrub_passes", "scrub_passes_total", "Scrubs that have finished."},
    {"scrub_segments", "scrub_segments", "Segments in the present or last scrub."},
    {"scrub_segments_done", "scrub_segments_done", "Segments that the present or last scrub has checked."},
    {"last_scrub_timestamp_seconds", "last_scrub_timestamp_seconds", "When the last scrub finished."},
    {"copies_mended", "copies_mended_total", "Pages of the copy that were put right from PostgreSQL's files."},
    {"worker_restarts", "worker_restarts_total", "Times that the keeper has replaced the worker."},
    {"keeper_restarts", "keeper_restarts_total", "Times that the spare has replaced the keeper."},
    {"upgrades", "upgrades_total", "Times that another program has taken over the mounts."},
    {"checkpoints_awaited", "checkpoints_awaited", "Checkpoints that must pass before an attached server is protected."},
    {"reserve_bytes", "reserve_bytes", "Free space that clogfs leaves to the server."},
    {"copy_may_grow", "copy_may_grow", "Whether the disk has room above the reserve for more of the copy."},
    {"daemon_deaths", "daemon_deaths_total", "Daemons that died, since the state folder was made."},
    {"last_death_timestamp_seconds", "last_death_timestamp_seconds", "When a mount or an unmount found the last death."},
    {"lifetime_pages_healed", "lifetime_pages_healed_total", "Pages put back from the copy, since the state folder was made."},
    {"last_healing_timestamp_seconds", "last_healing_timestamp_seconds", "When a page was last put back."},
};
// clang-format on

// Prometheus takes only UTF-8. Spelling other bytes out keeps two such paths apart.
std::string LabelValue(const std::string& text) {
  const bool utf8 = Json::parse(JsonText(text)) == text;
  std::string value;
  for (const unsigned char byte : text) {
    if (byte == '\\' || byte == '"' || byte == '\n') {
      value += {'\\', byte == '\n' ? 'n' : static_cast<char>(byte)};
    } else if (byte >= 0x80 && !utf8) {
      value += fmt::format("%{:02X}", byte);
    } else {
      value += static_cast<char>(byte);
    }
  }
  return value;
}

std::string Label(std::string_view name, const std::string& value) {
  return fmt::format("{}=\"{}\"", name, LabelValue(value));
}

class Exposition {
 public:
  explicit Exposition(const std::string& data_directory)
      : cluster_(Label("data_directory", data_directory)) {}

  void Declare(std::string_view name, std::string_view type, std::string_view help) {
    text_ += fmt::format("# HELP clogfs_{0} {1}\n# TYPE clogfs_{0} {2}\n", name, help, type);
  }

  void Sample(std::string_view name, const Json& value, const std::string& labels = {}) {
    const Json number = value.is_boolean() ? Json(value ? 1 : 0) : value;
    text_ += fmt::format("clogfs_{}{{{}{}{}}} {}\n", name, cluster_, labels.empty() ? "" : ",",
                         labels, number.dump());
  }

  void Single(std::string_view name, std::string_view help, const Json& value,
              const std::string& labels = {}) {
    if (value.is_null()) return;
    Declare(name, name.ends_with("_total") ? "counter" : "gauge", help);
    Sample(name, value, labels);
  }

  const std::string& text() const { return text_; }

 private:
  const std::string cluster_;
  std::string text_;
};

void AddDaemon(const Json& report, Exposition& out) {
  std::string labels;
  for (const char* key : {"clogfs_version", "postgres_version", "mode", "sync_method"}) {
    labels += (labels.empty() ? "" : ",") + Label(key, report.at(key));
  }
  out.Single("info", "What is running, in the labels.", 1, labels);
  out.Single("keeper_running", "Whether the keeper, which replaces a dead worker, is alive.",
             !report.at("keeper_pid").is_null());
  out.Single("spare_running", "Whether the spare, which replaces a dead keeper, is alive.",
             !report.at("spare_pid").is_null());
}

void AddLatencies(const Json& latencies, Exposition& out) {
  out.Declare("operation_duration_seconds", "histogram", "Time that the daemon took to answer.");
  for (const auto& [name, histogram] : latencies.items()) {
    const std::string operation = Label("operation", name);
    const auto bucket = [&](const std::string& bound, const Json& count) {
      out.Sample("operation_duration_seconds_bucket", count, operation + "," + Label("le", bound));
    };
    for (const auto& [bound, count] : histogram.at("buckets").items()) bucket(bound, count);
    bucket("+Inf", histogram.at("count"));
    out.Sample("operation_duration_seconds_sum", histogram.at("sum_seconds"), operation);
    out.Sample("operation_duration_seconds_count", histogram.at("count"), operation);
  }
}

}  // namespace

std::string PrometheusText(const std::string& data_directory, const Json& report,
                           std::chrono::system_clock::time_point now) {
  Exposition out(data_directory);
  out.Single("status_timestamp_seconds", "When these metrics were taken.",
             std::chrono::system_clock::to_time_t(now));
  out.Single("status_failed", "Whether a daemon is there but could not be asked.",
             report.is_null());
  if (report.is_null()) return out.text();
  out.Single("server_running", "Whether a PostgreSQL server runs in the data directory.",
             report.at("server_running"));
  out.Single("daemon_dead", "Whether the last daemon died, and no other has started since.",
             DaemonIsDead(report));
  for (const Metric& metric : kMetrics) out.Single(metric.name, metric.help, report.at(metric.key));
  if (report.at("mounted")) AddDaemon(report, out);
  if (!report.at("latencies").is_null()) AddLatencies(report.at("latencies"), out);
  return out.text();
}

// The samples of one metric must stand together.
std::string PrometheusTextOfChecks(const Json& reports, std::chrono::system_clock::time_point now) {
  std::string text;
  const auto add = [&](const char* name, const char* help,
                       const std::function<Json(const Json&)>& value_of,
                       bool needs_a_result = true) {
    for (bool is_first = true; const Json& report : reports) {
      if (needs_a_result && report.contains("error")) continue;
      Exposition out(report.at("data_directory"));
      if (std::exchange(is_first, false)) out.Declare(name, "gauge", help);
      out.Sample(name, value_of(report));
      text += out.text();
    }
  };
  add(
      "check_timestamp_seconds", "When this check ended.",
      [&](const Json&) { return std::chrono::system_clock::to_time_t(now); }, false);
  add(
      "check_failed", "Whether the check could not be made.",
      [](const Json& one) { return one.contains("error"); }, false);
  add("check_errors", "Errors that the check found.",
      [](const Json& one) { return one.at("errors"); });
  add("check_warnings", "Warnings of the check.",
      [](const Json& one) { return one.at("warnings"); });
  add("check_complete", "Whether all that the check wanted could be read.",
      [](const Json& one) { return one.at("coverage").at("complete"); });
  add("check_verified_ratio", "Share of the pages whose checksums were compared.",
      [](const Json& one) {
        return one.at("pages_verified").get<double>() /
               std::max(one.at("pages").get<double>(), 1.0);
      });
  return text;
}

}  // namespace clogfs
