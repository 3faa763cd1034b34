#include "crash/record/recording.h"

#include <fmt/format.h>

#include "crash/postgres/bookkeeper.h"
#include "crash/record/recording_fs.h"
#include "crash/record/unheard_calls.h"
#include "crash/stage/stage.h"
#include "rig/sandbox.h"

namespace clogfs::crash {
namespace {

constexpr const char* kScratchFiles = "files";

std::string HintForAScript(const std::string& output) {
  if (output.find("No such file") != std::string::npos ||
      output.find("Permission denied") != std::string::npos)
    return kHintOnPaths;
  if (output.find("ERROR:") == std::string::npos) return "";
  return R"(If that error is meant, put "\set ON_ERROR_STOP off" before it.)";
}

// Other threads use its parts until the process exits.
class Recording {
 public:
  Recording(const Experiment& experiment, Directory& folder, ProgressLine& progress)
      : experiment_(experiment), folder_(folder), progress_(progress) {}
  ~Recording() = delete;

  void Run() {
    if (experiment_.server) {
      manifest_.bindir = experiment_.server->postgres.bindir;
      manifest_.with_clogfs = experiment_.server->with_clogfs;
      server_.emplace(*experiment_.server, experiment_.limits.timeout);
    }
    SetUp();
    manifest_.base = MakeDurable();
    if (server_) server_->Start(true);
    manifest_.start = MakeDurable();
    manifest_.end =
        experiment_.sql ? RunScript() : RunCommand("the workload", experiment_.workload);
    EndCommand("the workload");
    MakeDurable();  // So that the state with no crash is one of its own.
    manifest_.most_file_bytes = filesystem_.MostBytes();
    trace_.Finish(manifest_);
  }

 private:
  Position MakeDurable() {
    unheard_.FlushMappings();
    return trace_.Append({Operation::kSyncAll});
  }

  void SetUp() {
    progress_.Show("the setup", "starting");
    if (server_) server_->Create(experiment_.settings);
    if (server_) server_->Start(false);
    if (!experiment_.setup.empty()) RunCommand("the setup", experiment_.setup);
    if (experiment_.sql) bookkeeper_.emplace(*server_, experiment_.sql->text, trace_);
    if (server_) server_->BeginNewSegment();
    EndCommand("the setup");
  }

  Ending Run(const std::string& what, const std::vector<std::string>& command) {
    const Position first = trace_.position();
    const uint64_t bytes_before = trace_.bytes_recorded();
    return RunWithin(experiment_.limits, LaunchOf(command, experiment_.server), [&] {
      const uint64_t bytes = trace_.bytes_recorded() - bytes_before;
      progress_.Show(what,
                     fmt::format("{} operations, {} MiB", trace_.position() - first, bytes / kMiB));
      return bytes;
    });
  }

  Position RunCommand(const std::string& what, const std::string& command) {
    RequireSuccess(what, Run(what, {"sh", "-c", command}));
    unheard_.FlushMappings();
    return trace_.position();
  }

  void EndCommand(const std::string& what) {
    if (server_) server_->Stop();
    RequireNoProcessLeft(what);
  }

  // Where psql may read it, so that \ir finds its neighbours.
  rig::Path PlaceOfScript() const {
    const rig::Path& path = experiment_.sql->path;
    if (rig::Run({{"test", "-f", path, "-a", "-r", path}, rig::ClusterUser()}).exit_code == 0)
      return path;
    rig::Path copy = kTemporary / path.filename();
    rig::AppendToFile(copy, experiment_.sql->text);
    return copy;
  }

  void JudgeErrors(const Tap::Tally& tally, const Ending& ending) {
    if (tally.failures == tally.statements) {
      throw Problem("no statement of the script succeeded", ending.output,
                    HintForAScript(ending.output));
    }
    if (tally.failures == 0) return;
    manifest_.warnings.push_back(
        fmt::format("{} of the script's {} statements failed, the first with: {}", tally.failures,
                    tally.statements, tally.first_error.substr(0, tally.first_error.find('\n'))));
  }

  Position RunScript() {
    const rig::Path entrance = kServerHome / "tap";
    rig::MakeClusterFolder(entrance);
    Tap& tap = *new Tap(entrance, kServerHome, *bookkeeper_);
    Ending ending = Run("the script",
                        {"psql", "-X", "-q", "-o", "/dev/null", "-h", entrance, "-v",
                         experiment_.sql->expects_errors ? "ON_ERROR_STOP=off" : "ON_ERROR_STOP=on",
                         "-f", PlaceOfScript()});
    if (ending.hint.empty()) ending.hint = HintForAScript(ending.output);
    RequireSuccess("the script", ending);
    try {
      JudgeErrors(tap.Finish(), ending);
    } catch (const rig::SqlError& error) {
      throw Problem("cannot follow what the script does, with no crash", error.what());
    }
    bookkeeper_->ledger().Save(*folder_.Create(kLedgerFile, 0644));
    return bookkeeper_->last_look();
  }

  const Experiment& experiment_;
  Directory& folder_;
  ProgressLine& progress_;
  Manifest manifest_;
  TraceWriter trace_{folder_};
  RecordingFs& filesystem_ = *new RecordingFs(trace_, kScratchFiles, UserOf(experiment_.server),
                                              [this] { unheard_.FlushMappings(); });
  UnheardCalls& unheard_ = *new UnheardCalls(trace_, [this] { filesystem_.AwaitWriteback(); });
  std::optional<Server> server_;
  std::optional<Bookkeeper> bookkeeper_;
};

}  // namespace

void Record(const Experiment& experiment, Directory& folder, ProgressLine& progress) {
  progress.Show("recording", "starting");
  const std::optional<Json> done = Isolated([&] {
    rig::LeaveTheNetwork();
    SetStage(experiment.server);
    (new Recording(experiment, folder, progress))->Run();
    return Json();
  });
  if (!done) throw Problem("the recording was killed", "", "The workload may have killed it.");
  std::filesystem::remove_all(kScratchFiles);
}

}  // namespace clogfs::crash
