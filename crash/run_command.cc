#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <CLI/CLI.hpp>

#include "crash/commands.h"
#include "crash/kept_folder.h"
#include "crash/record/recording.h"
#include "crash/report/allowance.h"
#include "crash/report/report.h"
#include "crash/stage/stage.h"
#include "iosched/linux_disk.h"

namespace clogfs::crash {
namespace {

constexpr uint64_t kDefaultSeconds = 15;
constexpr uint64_t kMostScriptBytes = 256 * kMiB;
// They would lead the server out of $CRASH_DIR, or out of our sight.
constexpr std::array kOwnSettings = {
    "data_directory",          "config_file", "external_pid_file", "port",
    "unix_socket_directories", "include",     "include_dir",       "include_if_exists"};

uint64_t UsableCpus() {
  cpu_set_t cpus;
  Checked(sched_getaffinity(0, sizeof cpus, &cpus), "find the CPUs");
  return CPU_COUNT(&cpus);
}

Script ReadScript(const std::string& given) {
  const rig::Path path = std::filesystem::absolute(given);
  if (is_directory(path)) throw Problem(fmt::format("{:?} is a folder, and not a script", given));
  if (is_regular_file(path) && file_size(path) > kMostScriptBytes) {
    throw Problem(fmt::format("{:?} is larger than {} MiB", given, kMostScriptBytes / kMiB), "",
                  "Load the data with --setup.");
  }
  Script script{path, rig::ReadFile(path)};
  if (script.text.find_first_not_of(" \t\r\n") == std::string::npos)
    throw Problem(fmt::format("the script {:?} is empty", given));
  if (is_regular_file(path)) script.path = canonical(path);
  // A script of pg_regress has its errors in its expected output.
  script.expects_errors = exists(script.path.parent_path() / "../expected" /
                                 script.path.filename().replace_extension(".out"));
  return script;
}

rig::Settings ParseSettings(const std::vector<std::string>& given) {
  rig::Settings settings;
  for (const std::string& one : given) {
    const size_t equals = one.find('=');
    const std::string name = CLI::detail::to_lower(CLI::detail::trim_copy(one.substr(0, equals)));
    if (equals == std::string::npos || name.empty() || one.find('\n') != std::string::npos ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.") != std::string::npos)
      throw Problem(fmt::format("invalid value {:?} for --set", one),
                    "It must be NAME=VALUE, on one line.");
    if (std::ranges::count(kOwnSettings, name) > 0)
      throw Problem(
          fmt::format("--set cannot change {}", name),
          "The cluster must stay in $CRASH_DIR, and its socket where $PGHOST and $PGPORT say.");
    std::string value = CLI::detail::trim_copy(one.substr(equals + 1));
    // As postgresql.conf has it.
    if (value.size() > 1 && value.starts_with('\'') && value.find('\'', 1) == value.size() - 1)
      value = value.substr(1, value.size() - 2);
    settings[name] = value;
  }
  return settings;
}

// Such files are not recorded, so each state would find what the others have made of them.
void RequireClusterInside(const History& history) {
  const Position end = history.trace().manifest().end;
  for (NodeId node = kRootNode; node < history.nodes(); ++node) {
    const rig::Path target = history.Describe(node, end).target;
    if (!target.is_absolute() || target.native().starts_with(kFolder.native() + "/")) continue;
    const std::string link = history.PathOf(node, end);
    if (!link.starts_with("data/pg_tblspc/") && link != "data/pg_wal" && link != "data/pg_xlog")
      continue;
    throw Problem(fmt::format("{:?} leads out of $CRASH_DIR, to {:?}", link, target.native()), "",
                  "Put tablespaces and the WAL inside $CRASH_DIR.");
  }
}

class RunCommand final : public Command {
 public:
  Description Describe() override {
    return {"run", "Record a workload once, and check the states that a power cut could leave",
            "  sudo clogfs-crash run --pg /usr/lib/postgresql/18/bin --sql script.sql\n"
            "  sudo clogfs-crash run --workload 'date >a && echo saved >>\"$CRASH_MARKS\"' \\\n"
            "    --check '! grep -q saved \"$CRASH_MARKS\" || test -s a'"};
  }

  void AddOptions(CLI::App& app) override {
    const auto add = [&](const char* name, auto& value, const char* placeholder, const char* help) {
      return app.add_option(name, value, help)->type_name(placeholder);
    };
    CLI::Option* pg = add("--pg", bindir_, "DIR",
                          "The folder that holds postgres. A server then runs for each command");
    add("--set", settings_, "NAME=VALUE", "A setting for that server; may be repeated")
        ->allow_extra_args(false)
        ->needs(pg);
    add("--setup", experiment_.setup, "CMD", "Runs first, and what it makes is durable");
    CLI::Option* workload =
        add("--workload", experiment_.workload, "CMD", "What the power is cut under");
    add("--sql", sql_, "FILE", "A psql script as the workload. It needs no check")
        ->excludes(workload)
        ->needs(pg);
    add("--check", experiment_.check, "CMD",
        "Runs in each crash state, and exits with 0 if all is well");
    AddChoice(app, "--model", model_, {"kill", "linux", "posix"}, "What a crash may lose", "MODEL");
    app.add_flag("--with-clogfs", with_clogfs_, "Put clogfs under the server")->needs(pg);
    AddNumber(app, "--states", states_, 1, 100'000'000, "Stop after this many states");
    AddNumber(app, "--seconds", seconds_, 1, 1'000'000,
              "Stop checking after this long (default: 15, or with --states no limit)");
    AddNumber(app, "--jobs", jobs_, 1, 256,
              "States to check at one time (default: one for each CPU, and one more)");
    AddNumber(app, "--seed", seed_, 0, UINT64_MAX, "Chooses the states (default: 1)", "S");
    AddNumber(app, "--timeout", timeout_, 1, 86'400,
              "Seconds after which a check, or a workload that writes nothing, counts as hung "
              "(default: 60)");
    AddNumber(app, "--max-mib", most_mib_, 1, 16'777'216,
              "The most that may be written (default: 16384)");
    add("--allow", allowed_, "TEXT",
        "A fault whose message or losses have this text does not count; may be repeated")
        ->allow_extra_args(false);
    add("--keep", keep_, "DIR", "Keep the trace there, for replay");
    AddChoice(app, "--format", format_, {"text", "json", "junit"}, "The form of the output",
              "FORMAT");
    has_pg_ = [pg] { return pg->count() > 0; };
  }

  ExitCode Run(Console console) override {
    heading_ = {sql_.empty() ? experiment_.workload : sql_, model_, seed_, keep_};
    return Documented(console, [&] {
      ReadOptions();
      rig::RequireFuse();
      std::optional<KeptFolder> kept;
      if (!keep_.empty()) kept.emplace(keep_);
      const ExitCode code = InScratchFolder(console, [&] {
        return Documented(console, [&] {
          return Test(kept ? kept->recording() : *OpenLinuxDirectory("."), console);
        });
      });
      if (code > ExitCode::kUsage) console.err << "\n" << kProgramName << ": interrupted\n";
      if (kept && code < ExitCode::kUsage) kept->Keep();
      return code;
    });
  }

 private:
  // CI gets a document of an error, too.
  ExitCode Documented(Console console, const std::function<ExitCode()>& body) const {
    return Reported(console, [&] {
      try {
        return body();
      } catch (const std::exception& error) {
        const Problem problem = Problem::From(error);
        if (format_ != "text")
          console.out << (format_ == "json" ? JsonOf(problem) : JunitOf(heading_, problem))
                      << std::flush;
        throw;
      }
    });
  }

  void ReadOptions() {
    if (experiment_.workload.empty() && sql_.empty())
      throw Problem("there is nothing to run", "", "Give --workload or --sql.");
    if (!has_pg_() && experiment_.check.empty()) {
      throw Problem("there is nothing to check", "Only with --pg is it known what must be true.",
                    "Give --check a command that fails if the files are wrong.");
    }
    if (with_clogfs_ && geteuid() != 0)
      throw Problem("--with-clogfs needs root", "", "Run it with sudo.");
    if (std::ranges::count(allowed_, "") > 0) throw Problem("--allow needs a text");
    experiment_.settings = ParseSettings(settings_);
    if (!sql_.empty()) experiment_.sql = ReadScript(sql_);
    if (has_pg_()) experiment_.server = {rig::Installation::Find(bindir_), with_clogfs_};
    experiment_.limits = {std::chrono::seconds(timeout_), most_mib_ * kMiB};
    if (seconds_ == 0 && states_ == UINT64_MAX) seconds_ = kDefaultSeconds;
  }

  ExitCode Test(Directory& folder, Console console) const {
    ProgressLine progress(console);
    Record(experiment_, folder, progress);
    const Trace trace = Trace::Open(folder);
    const History history(trace, model_ == "kill"    ? Model::kKill
                                 : model_ == "linux" ? Model::kLinux
                                                     : Model::kPosix);
    if (experiment_.server) RequireClusterInside(history);

    progress.Show("checking", "with no crash");
    PrepareStates(history);
    std::optional<Ledger> ledger;
    if (experiment_.sql) ledger = Ledger::Load(*folder.Open(kLedgerFile, Access::kRead));
    Trials trials(experiment_, history, std::move(ledger), jobs_);
    trials.RequireSoundWithNoCrash();
    StateList tried(folder);
    tried.Add(0, Trials::NoCrash(history));
    Effort effort{.states = states_, .jobs = jobs_, .seed = seed_};
    if (seconds_ > 0) effort.time = std::chrono::seconds(seconds_);
    const auto tell = [&](const Fault& fault) {
      if (format_ != "text") return;
      progress.Wipe();
      console.out << TextOf(heading_, history, fault) << std::endl;
    };
    const Findings findings =
        Search(history, trials, effort,
               {tried, progress,
                [&](const Fault& fault) { return IsAllowed(history, fault, allowed_); }, tell});
    progress.Wipe();

    const Report report{heading_, history, findings};
    console.out << (format_ == "json"    ? JsonOf(report)
                    : format_ == "junit" ? JunitOf(report)
                                         : SummaryOf(report));
    console.Flush();
    return findings.FaultsThatCount() == 0 ? ExitCode::kDone : ExitCode::kFailed;
  }

  Heading heading_;
  Experiment experiment_;
  std::function<bool()> has_pg_;
  std::string bindir_;
  std::vector<std::string> settings_;
  std::string sql_;
  std::string model_ = "linux";
  bool with_clogfs_ = false;
  uint64_t states_ = UINT64_MAX;
  uint64_t seconds_ = 0;
  uint64_t jobs_ = std::min<uint64_t>(UsableCpus() + 1, 256);
  uint64_t seed_ = 1;
  uint64_t timeout_ = 60;
  uint64_t most_mib_ = 16384;
  std::vector<std::string> allowed_;
  std::string keep_;
  std::string format_ = "text";
};

}  // namespace

std::unique_ptr<Command> MakeRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace clogfs::crash
