#include "cli/status_text.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "fusefs/report/local_time.h"
#include "fusefs/report/status_verdict.h"
#include "iosched/bytes.h"

namespace clogfs {
namespace {

std::string Shown(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string Row(const char* label, const std::string& value) {
  return fmt::format("  {:<12}{}\n", label, value);
}

std::string ServerRow(const Json& report) {
  if (report.at("server_running") == false) {
    return Row("server",
               report.at("resting") == true ? "stopped; clogfs waits for the next" : "not running");
  }
  std::string text = report.at("server_pid").is_null() ? "one in another PID namespace"
                                                       : "PID " + Shown(report.at("server_pid"));
  if (report.at("server_bypassing")) {
    return Row("server", text + " is BYPASSING clogfs: it uses the files directly, unprotected") +
           Row("", "To protect it, " + WayToProtect(report));
  }
  if (report.at("mounted")) {
    text +=
        fmt::format("; its segment fsyncs are {}deferred", report.at("deferring") ? "" : "not ");
  }
  return Row("server", text);
}

std::string DaemonRows(const Json& report) {
  const auto get = [&](const char* key) { return Shown(report.at(key)); };
  std::string processes =
      report.at("keeper_pid").is_null() ? "the keeper has died" : "keeper PID " + get("keeper_pid");
  processes += ", worker PID " + get("worker_pid");
  processes += report.at("spare_pid").is_null() ? ", no spare" : ", spare PID " + get("spare_pid");
  const std::string changes =
      fmt::format("{} restart(s) of the worker, {} of the keeper, {} upgrade(s)",
                  get("worker_restarts"), get("keeper_restarts"), get("upgrades"));
  return Row("daemon", fmt::format("clogfs {}: {}", get("clogfs_version"), processes)) +
         Row("", changes);
}

std::string ReserveRow(const Json& report) {
  if (report.at("reserve_bytes").is_null()) return {};
  return Row("reserve",
             fmt::format("{} MiB of the disk are left to the server; the copy may {}grow",
                         report.at("reserve_bytes").get<uint64_t>() / kMiB,
                         report.at("copy_may_grow") == true ? "" : "NOT "));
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

std::string LocalTime(const Json& time) {
  return fmt::format("{:%F %T %Z}", LocalTimeOf(time.get<std::time_t>()));
}

std::string SegmentRows(const char* label, const Json& segments) {
  std::string text;
  for (const Json& one : segments) {
    text += Row(label,
                fmt::format("{}: page(s) {}, within {}s {} to {}", Shown(one.at("file")),
                            fmt::join(one.at("page_numbers").get<std::vector<int>>(), ", "),
                            Shown(one.at("entry")), Shown(one.at("first")), Shown(one.at("last"))));
  }
  return text;
}

std::string DamageRows(const Json& report) {
  std::string text;
  for (const Json& healed : report.at("healed_segments")) {
    const std::string what =
        healed.at("was_missing") ? "the whole file" : Shown(healed.at("pages_healed")) + " page(s)";
    text += Row("healed", fmt::format("{}: {}, at {}", Shown(healed.at("file")), what,
                                      LocalTime(healed.at("timestamp_seconds"))));
  }
  text += SegmentRows("replaced", report.at("replaced_segments"));
  const std::string standing = SegmentRows("LOST", report.at("lost_segments")) +
                               SegmentRows("DAMAGED", report.at("damaged_segments"));
  if (!standing.empty()) text += standing + Row("", "\"clogfs check\" says what to do.");
  return text;
}

std::string ScrubberRow(const Json& report) {
  const Json& ended = report.at("last_scrub_timestamp_seconds");
  return Row(
      "scrub",
      fmt::format("{} of {} segments checked; {}; {} page(s) of the copy rewritten",
                  Shown(report.at("scrub_segments_done")), Shown(report.at("scrub_segments")),
                  ended.is_null() ? "no pass has ended" : "last pass ended " + LocalTime(ended),
                  Shown(report.at("copies_mended"))));
}

// What earlier workers and daemons have left on record.
std::string HistoryRows(const Json& report) {
  std::string text;
  const auto row = [&](const std::string& value) {
    text += Row(text.empty() ? "history" : "", value);
  };
  const auto when = [&](const char* words, const char* key) {
    return report.at(key).is_null() ? "" : words + LocalTime(report.at(key));
  };
  const Json& stop = report.at("last_stop");
  if (stop == "clean") row("the last daemon stopped cleanly");
  if (stop == "died") row("the last daemon DIED");
  if (stop == "reboot") row("the last daemon ended in a reboot or a power cut");
  if (report.at("daemon_deaths") > 0) {
    row(fmt::format("{} death(s) of a daemon in all{}", Shown(report.at("daemon_deaths")),
                    when(", the last found at ", "last_death_timestamp_seconds")));
  }
  if (report.at("lifetime_pages_healed") > 0) {
    row(fmt::format("{} page(s) healed in all{}", Shown(report.at("lifetime_pages_healed")),
                    when(", the last at ", "last_healing_timestamp_seconds")));
  }
  return text;
}

}  // namespace

std::string StatusText(const Json& report) {
  const auto get = [&](const char* key) { return Shown(report.at(key)); };
  std::string text = StatusVerdict(report) + "\n";
  if (report.at("dead_mounts")) {
    return text +
           fmt::format("The mounts on \"{}\" answer \"Transport endpoint is not connected\".\n",
                       get("data_directory")) +
           HistoryRows(report) + Row("log", get("log_file"));
  }
  if (!report.at("mounted")) {
    text += fmt::format("clogfs is not mounted on \"{}\".\n", get("data_directory")) +
            ServerRow(report) + HistoryRows(report) + SpaceRow(report);
    return DaemonIsDead(report) ? text + Row("log", get("log_file")) : text;
  }

  text += fmt::format("clogfs is mounted on \"{}\".\n", get("data_directory"));
  const auto row = [&](const char* label, const std::string& value) { text += Row(label, value); };
  row("PostgreSQL", get("postgres_version"));
  row("mode", get("mode"));
  text += ServerRow(report);
  row("mounts", report.at("mounts_hidden") == true ? "only the server sees the directories"
                                                   : "visible to every program in their namespace");
  if (const std::string exposure = ExposureWarning(report); !exposure.empty()) row("", exposure);
  text += DaemonRows(report);
  row("protection", report.at("protected") ? "on" : "OFF: " + get("unprotected_reason"));
  row("pages", fmt::format("{} copied, {} unprotected, {} healed, {} lost", get("pages_recorded"),
                           get("pages_unprotected"), get("pages_healed"), get("pages_lost")));
  text += DamageRows(report) + HistoryRows(report) + ScrubberRow(report) + ReserveRow(report);
  row("writes",
      fmt::format("{} of SLRU pages, {} of pg_control", get("page_writes"), get("control_writes")));
  row("fsyncs",
      fmt::format("{} received, {} deferred", get("fsyncs_received"), get("fsyncs_deferred")));
  row("syncs", fmt::format("{} through {}, {} failed; {} files synced, at most {} in one",
                           get("barriers"), get("sync_method"), get("barriers_failed"),
                           get("files_synced"), get("largest_barrier_files")));
  text += LatencyRows(report.at("latencies")) + SpaceRow(report);
  row("log", get("log_file"));
  return text;
}

}  // namespace clogfs
