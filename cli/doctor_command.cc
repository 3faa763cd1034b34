#include <fmt/core.h>

#include <ostream>

#include "cli/data_directory_option.h"
#include "cli/doctor/examination.h"
#include "cli/program.h"
#include "fusefs/ipc/channel.h"
#include "fusefs/mounts/owner.h"

namespace clogfs {
namespace {

using doctor::Examination;

// In the order of the enumerations. These names are a promise to users.
constexpr std::array kLevelNames = {"ok", "note", "warning", "problem"};
constexpr std::array kGainNames = {"unknown", "none", "latency", "throughput"};

const char* LevelOf(const doctor::Finding& finding) {
  return kLevelNames.at(static_cast<size_t>(finding.level));
}

std::string ExaminationText(const DataDirectory& data, const Examination& examination) {
  std::string text = fmt::format("PostgreSQL {} in \"{}\"\n\n", data.version.Name(), data.path);
  const auto row = [&](std::string_view level, std::string_view check, const std::string& words) {
    text += fmt::format("{:<8} {:<18} {}\n", level, check, words);
  };
  for (const doctor::Finding& finding : examination.findings) {
    row(LevelOf(finding), finding.check, finding.message);
    if (!finding.hint.empty()) row("", "", "Hint: " + finding.hint);
  }
  text += "\n" + examination.verdict.summary + "\n";
  if (examination.verdict.gain == doctor::Verdict::Gain::kNone) {
    text += "What clogfs offers here is checksums and a second copy for the SLRU files.\n";
  }
  return text;
}

Json ExaminationJson(const DataDirectory& data, const Examination& examination) {
  const auto or_null = [](const std::optional<double>& value) {
    return value ? Json(*value) : Json();
  };
  Json checks = Json::object();
  for (const doctor::Finding& finding : examination.findings) {
    checks[finding.check] = {{"level", LevelOf(finding)},
                             {"message", finding.message},
                             {"hint", finding.hint.empty() ? Json() : Json(finding.hint)}};
  }
  const auto& [findings, evidence, verdict, deferred] = examination;
  return {{"data_directory", data.path},
          {"postgres_version", data.version.Name()},
          {"checks", checks},
          {"fsync_seconds", evidence.fsync_time ? Json(evidence.fsync_time->count()) : Json()},
          {"xids_per_second", evidence.rates ? Json(evidence.rates->xids) : Json()},
          {"stalls_per_second", or_null(verdict.stalls_per_second)},
          {"stalled_share", or_null(verdict.stalled_share)},
          {"fsyncs_deferred_per_second", or_null(deferred)},
          {"gain", kGainNames.at(static_cast<size_t>(verdict.gain))},
          {"summary", verdict.summary}};
}

class DoctorCommand final : public Command {
 public:
  Description Describe() override {
    return {"doctor", "Say whether this cluster would gain, and what stands in the way",
            "  clogfs doctor -D /var/lib/postgresql/13/main\n"
            "  clogfs doctor --seconds 60\n"
            "  clogfs doctor --xid-rate 20000 --format json"};
  }

  void AddOptions(CLI::App& app) override {
    data_.AddTo(app);
    AddNumber(app, "--seconds", seconds_, 1, 3600,
              "Seconds for which to watch a running server (default: 5)");
    AddNumber(app, "--xid-rate", xid_rate_, 1, 100'000'000,
              "Estimate for N XIDs a second (default: the measured rate)");
    AddChoice(app, "--format", format_, {"text", "json"}, "The form of the output", "FORMAT");
  }

  ExitCode Run(Console console) override {
    const DataDirectory data = data_.Find();
    RequireRootOrOwner(data);
    doctor::Request request{std::chrono::seconds(seconds_)};
    if (xid_rate_ != 0) request.xid_rate = xid_rate_;
    const Examination examination = doctor::Examine(data, request);
    console.out << (format_ == "json" ? JsonText(ExaminationJson(data, examination), 2) + "\n"
                                      : ExaminationText(data, examination));
    console.Flush();
    const auto problems = std::ranges::count(examination.findings, doctor::Finding::Level::kProblem,
                                             &doctor::Finding::level);
    return problems > 0 ? ExitCode::kFailed : ExitCode::kDone;
  }

 private:
  DataDirectoryOption data_;
  uint64_t seconds_ = 5;
  uint64_t xid_rate_ = 0;
  std::string format_ = "text";
};

}  // namespace

std::unique_ptr<Command> MakeDoctorCommand() { return std::make_unique<DoctorCommand>(); }

}  // namespace clogfs
