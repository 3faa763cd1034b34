#include "cli/doctor/examination.h"

#include <fmt/format.h>

#include "cli/doctor/cluster_checks.h"
#include "cli/doctor/machine_checks.h"
#include "cli/doctor/room.h"
#include "clogengine/pg/headroom.h"
#include "fusefs/client/status.h"
#include "fusefs/mounts/owner.h"
#include "iosched/linux_disk.h"

namespace clogfs::doctor {
namespace {

class Examiner {
 public:
  Examiner(const DataDirectory& data, const Request& request) : data_(data), request_(request) {
    evidence_.version = data.version;
  }

  Examination Run() {
    Add(CheckKernel());
    Add(CheckFuse());
    Add(CheckRequestTimeout());
    BecomeOwner(data_);
    Add(CheckIoUring());
    AskDaemon();
    // A request to a daemon that does not answer would wait for ever.
    if (!status_.is_null() && !status_.at("dead_mounts")) ReadFiles();
    ReadSettings();
    MeasureDisk();
    MeasureLoad();
    Add(JudgeOtherCauses(evidence_, Judge(evidence_)));
    // Only now, so that the checks above rest on what was seen.
    if (request_.xid_rate) {
      evidence_.rates = evidence_.rates.value_or(WalRates{});
      evidence_.rates->xids = *request_.xid_rate;
    }
    result_.verdict = Judge(evidence_);
    return result_;
  }

 private:
  void Add(Finding finding) { result_.findings.push_back(std::move(finding)); }
  void Add(const Findings& findings) {
    result_.findings.insert(result_.findings.end(), findings.begin(), findings.end());
  }

  void AskDaemon() {
    try {
      status_ = FetchStatus(data_);
      asked_at_ = std::chrono::steady_clock::now();
      Add(JudgeDaemon(status_, setup::FindSetupSigns({data_})));
    } catch (const std::exception& error) {
      const Problem problem = Problem::From(error);
      Add({"daemon", Level::kProblem,
           fmt::format("Error: {}. {}", problem.what(), problem.detail()), problem.hint()});
    }
  }

  void ReadFiles() {
    Add(CheckFiles(data_));
    const Json& reserve = status_.at("reserve_bytes");
    Add(CheckRoom(data_,
                  reserve.is_null() ? std::nullopt : std::optional(reserve.get<uint64_t>())));
    Add(JudgeHeadroom(status_));
    try {
      const auto file = OpenLinuxDirectory(data_.path)->Open(kControlFilePath, Access::kRead);
      const ControlFile control =
          ParseControlFile(ReadLiveControlImage(*file, data_.version), data_.version)
              .value_or(ControlFile{});
      evidence_.standby = control.state == ClusterState::kInArchiveRecovery ||
                          control.state == ClusterState::kShutDownInRecovery;
      evidence_.settings.track_commit_timestamp = control.oldest_commit_ts_xid != 0;
    } catch (const std::system_error&) {
      // CheckFiles has said why.
    }
  }

  void ReadSettings() {
    ServerSettings& settings = evidence_.settings;
    auto [read, rejection] = ReadServerSettings(data_);
    if (read) {
      // A standby records commit times whenever its primary does.
      read->track_commit_timestamp |= evidence_.standby && settings.track_commit_timestamp;
      settings = *read;
    }
    const std::string values =
        fmt::format("fsync is {}, shared_buffers is {} MiB, track_commit_timestamp is {}",
                    settings.fsync ? "on" : "off", settings.shared_buffer_pages * kPageBytes / kMiB,
                    settings.track_commit_timestamp ? "on" : "off");
    if (!rejection.empty()) {
      Add({"settings", Level::kWarning,
           fmt::format("PostgreSQL rejects them, so this assumes that {}. It says: {}", values,
                       rejection),
           "Put that right before the server's next start, which would fail."});
    } else if (settings.config_file.empty()) {
      Add({"settings", Level::kNote,
           fmt::format("\"postgres -C\" could not read them, so this assumes that {}.", values),
           "postmaster.opts names the program and its configuration once the server has run "
           "here."});
    } else if (!settings.fsync) {
      Add({"settings", Level::kWarning, values + ".",
           "With fsync off, a power cut can corrupt the cluster, with or without clogfs."});
    } else {
      Add({"settings", Level::kOk, values + "."});
    }
  }

  void MeasureDisk() {
    try {
      const FsyncTimes times = ProbeFsync(data_);
      evidence_.fsync_time = times.median;
      evidence_.fsync_quartiles = times.quartiles;
      Add({"disk", Level::kOk,
           fmt::format("An fsync takes {:.2f} ms (the median of {}; the longest took {:.2f} ms).",
                       1000 * times.median.count(), times.samples, 1000 * times.longest.count())});
    } catch (const std::system_error& error) {
      Add({"disk", Level::kProblem, fmt::format("It was not measured: {}.", error.what()),
           "The server needs to write there too. Look at free space and permissions."});
    }
  }

  void MeasureLoad() {
    std::string why_unknown = status_.is_null() ? "the daemon did not answer" : "no server runs";
    if (!status_.is_null() && status_.at("server_running") == true) {
      why_unknown = "the server is in another PID namespace";
    }
    if (!status_.is_null() && !status_.at("server_pid").is_null()) {
      const LoadSample sample = SampleLoad(data_, status_.at("server_pid"), request_.watch_time);
      evidence_.rates = sample.rates;
      evidence_.locks = sample.locks;
      why_unknown = sample.why_no_rates;
      if (status_.at("deferring") == true) CountDeferred();
    }
    std::string message = fmt::format("The XID rate was not measured: {}.", why_unknown);
    const Level level = evidence_.rates ? Level::kOk : Level::kNote;
    if (evidence_.rates) {
      message = fmt::format("{:.0f} XIDs a second, over {} s.", evidence_.rates->xids,
                            request_.watch_time.count());
    }
    if (result_.deferred_per_second) {
      message +=
          fmt::format(" clogfs deferred {:.1f} fsyncs a second.", *result_.deferred_per_second);
    }
    if (request_.xid_rate) {
      message += fmt::format(" The estimate is for {:.0f} XIDs a second.", *request_.xid_rate);
    }
    Add({"load", level, message});
  }

  void CountDeferred() {
    try {
      const Json after = FetchStatus(data_);
      if (after.at("worker_pid") != status_.at("worker_pid")) return;
      const Seconds elapsed = std::chrono::steady_clock::now() - asked_at_;
      result_.deferred_per_second =
          (after.value("fsyncs_deferred", 0.0) - status_.value("fsyncs_deferred", 0.0)) /
          elapsed.count();
    } catch (const Problem&) {
      // The estimate stands without this.
    }
  }

  const DataDirectory& data_;
  const Request& request_;
  Examination result_;
  Evidence& evidence_ = result_.evidence;
  Json status_;
  std::chrono::steady_clock::time_point asked_at_;
};

}  // namespace

Examination Examine(const DataDirectory& data, const Request& request) {
  return Examiner(data, request).Run();
}

}  // namespace clogfs::doctor
