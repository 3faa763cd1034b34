#include <fmt/core.h>

#include <ostream>

#include "cli/data_directory_option.h"
#include "cli/program.h"
#include "fusefs/owner.h"
#include "fusefs/status_report.h"

namespace clogfs {
namespace {

std::string StatusText(const Json& report) {
  const auto get = [&](const char* key) {
    const Json& value = report.at(key);
    return value.is_string() ? value.get<std::string>() : value.dump();
  };
  if (report.at("dead_mounts")) {
    return fmt::format(
        "The daemon for \"{}\" has died. Its mounts answer \"Transport endpoint is not "
        "connected\".\n\"clogfs mount\" and \"clogfs unmount\" both clear them. Its log is "
        "\"{}\".\n",
        get("data_directory"), get("log_file"));
  }
  if (!report.at("mounted")) {
    return fmt::format("clogfs is not mounted on \"{}\".\n", get("data_directory"));
  }

  std::string server = report.at("resting") ? "stopped; the daemon rests" : "not running";
  if (!report.at("server_pid").is_null()) {
    server = fmt::format("PID {}; its segment fsyncs are {}", get("server_pid"),
                         report.at("deferring") ? "deferred" : "not deferred");
  }
  std::string text = fmt::format("clogfs is mounted on \"{}\".\n", get("data_directory"));
  const auto row = [&](const char* label, const std::string& value) {
    text += fmt::format("  {:<12}{}\n", label, value);
  };
  row("PostgreSQL", get("postgres_version"));
  row("mode", get("mode"));
  row("server", server);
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
  row("log", get("log_file"));
  return text;
}

class StatusCommand final : public Command {
 public:
  Description Describe() override {
    return {"status",
            "Show the state and the counters; exits with 3 if not mounted",
            "  clogfs status -D /var/lib/postgresql/15/main\n"
            "  clogfs status --format json | jq .fsyncs_deferred",
            {data_.Describe(),
             {"--format", "FORMAT", "The form of the output (default: text)",
              Option::Choice{&format_, {"text", "json"}}}}};
  }

  ExitCode Run(Console console) override {
    const DataDirectory data = data_.Find();
    RequireRootOrOwner(data);
    const Json report = FetchStatus(data);
    console.out << (format_ == "json" ? JsonText(report, 2) + "\n" : StatusText(report));
    if (!console.out.flush()) throw Problem("could not write to standard output");
    return report.at("mounted") ? ExitCode::kDone : ExitCode::kNotMounted;
  }

 private:
  DataDirectoryOption data_;
  std::string format_ = "text";
};

}  // namespace

std::unique_ptr<Command> MakeStatusCommand() { return std::make_unique<StatusCommand>(); }

}  // namespace clogfs
