#include "clogengine/audit/report/check.h"

#include <fmt/format.h>

#include <cstring>
#include <thread>
#include <utility>

#include "clogengine/audit/inquiry.h"
#include "clogengine/audit/judge/directories.h"
#include "clogengine/audit/judge/references.h"

namespace clogfs {
namespace {

constexpr const char* kStrayHint = "It does no harm, and clogfs passes it through unprotected.";
constexpr int kMostPasses = 4;
// Time for the server to finish removing what it had begun to.
constexpr std::chrono::milliseconds kPauseBetweenPasses(250);

void Arrange(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& one) { return SeverityOf(one.kind); });
  WarnOfDisputes(findings);
}

class Pass {
 public:
  Pass(const ClusterView& view, const StoreOpener& open_store, Progress progress,
       std::chrono::milliseconds witness_time)
      : view_(view),
        progress_(std::move(progress)),
        inquiry_(view, open_store, witness_time),
        // A copy that was made read-only as a whole is as it should be.
        writable_((view.folder->Stat("PG_VERSION").value_or(FileStatus{}).st_mode & S_IWUSR) != 0) {
  }

  void CheckControlFile() {
    const FileStatus control = view_.folder->Stat(kControlFilePath).value_or(FileStatus{});
    CheckAccess(kControlFilePath, {control.st_mode, control.st_uid});
  }

  CheckReport Run(const std::vector<Slru>& slrus) {
    report_.why_unverified = view_.survey->WhyUnverified();
    std::map<Slru, FolderFacts> folders;
    for (const Slru slru : slrus) {
      total_ += (folders[slru] = view_.survey->List(slru)).segments.size();
    }
    for (const auto& [slru, folder] : folders) CheckFolder(slru, folder);
    Arrange(report_.findings);
    return std::move(report_);
  }

 private:
  void Add(FindingKind kind, const std::string& file, const std::string& matter, std::string hint) {
    report_.findings.push_back({kind, file, fmt::format("{:?} {}", file, matter), std::move(hint)});
  }

  void CheckFolder(Slru slru, const FolderFacts& folder) {
    const std::string path = SlruPath(slru, view_.data.version);
    // CheckDirectories says what is the matter with a directory that is not there.
    const bool gone = folder.file.error == ENOENT && folder.file.mode == 0;
    if (folder.file.error != ENOENT && folder.file.error != ENOTDIR) CheckAccess(path, folder.file);
    if (folder.file.error != 0 && !gone) return;
    for (const std::string& name : folder.strays) {
      Add(FindingKind::kStray, path + "/" + name, "is not a segment", kStrayHint);
    }
    if (folder.stray_count > folder.strays.size()) {
      Add(FindingKind::kStray, path,
          fmt::format("has {} more such names", folder.stray_count - folder.strays.size()),
          kStrayHint);
    }
    const SegmentsFacts found = InspectAll(slru, folder.segments);
    for (const Verdict& verdict : inquiry_.Verdicts(slru, found)) {
      report_.findings.push_back(Describe(verdict, view_));
    }
  }

  SegmentsFacts InspectAll(Slru slru, std::span<const SegmentNumber> numbers) {
    SegmentsFacts found;
    while (!numbers.empty()) {
      const auto batch = numbers.first(std::min(numbers.size(), Survey::kMostSegmentsAtOnce));
      numbers = numbers.subspan(batch.size());
      const std::vector<SegmentFacts> all = view_.survey->Inspect(slru, batch);
      for (size_t i = 0; i < batch.size(); ++i) {
        found[batch[i]] = all.at(i);
        if (all[i].Exists()) CheckSegmentFile({slru, batch[i]}, found[batch[i]]);
      }
      done_ += batch.size();
      if (progress_) progress_(done_, total_);
    }
    return found;
  }

  void CheckSegmentFile(SegmentId segment, SegmentFacts& facts) {
    const std::string path = PathOf(segment, view_.data.version);
    if (S_ISLNK(facts.file.mode)) {
      Add(FindingKind::kStray, path, "is a symbolic link",
          "clogfs neither checks nor protects what it leads to. Put the file itself here.");
    } else if (!S_ISREG(facts.file.mode)) {
      Add(FindingKind::kUnreadable, path, "is not a regular file",
          "Move it away, and check again.");
      facts.size = kSegmentBytes;  // One finding is enough.
    } else {
      CheckAccess(path, facts.file);
      ++report_.segments;
      report_.pages += facts.Present().count();
      report_.pages_verified += (facts.recorded & facts.Present()).count();
    }
  }

  void CheckAccess(const std::string& path, const FileFacts& file) {
    const bool is_folder = S_ISDIR(file.mode);
    const mode_t wanted = S_IRUSR | (writable_ ? S_IWUSR : 0) | (is_folder ? S_IXUSR : 0);
    // No server runs in a copy that belongs to root, so there is no right owner.
    if (file.owner != view_.data.owner && view_.data.owner != 0) {
      Add(FindingKind::kPermissions, path,
          fmt::format("belongs to UID {}, and the data directory to UID {}", file.owner,
                      view_.data.owner),
          "It is a matter of permissions. Run: " + ChownCommand(view_.data, path));
    } else if ((file.mode & wanted) != wanted) {
      Add(FindingKind::kPermissions, path,
          fmt::format("has mode {:04o}, which keeps the server out", file.mode & ALLPERMS),
          "It is a matter of permissions. Run: " + ChmodCommand(view_.data, path, is_folder));
    } else if (file.error != 0) {
      Add(FindingKind::kUnreadable, path,
          fmt::format("cannot be read: {}", std::strerror(file.error)),
          "Look at the kernel's log. If the disk is failing, move the cluster to another first.");
    }
  }

  const ClusterView& view_;
  const Progress progress_;
  Inquiry inquiry_;
  const bool writable_;
  uint64_t total_ = 0;
  uint64_t done_ = 0;
  CheckReport report_;
};

std::vector<Finding> ErrorsOf(const CheckReport& report) {
  return {report.findings.begin(), report.findings.begin() + report.Count(Severity::kError)};
}

}  // namespace

size_t CheckReport::Count(Severity severity) const {
  return std::count_if(findings.begin(), findings.end(),
                       [&](const Finding& one) { return SeverityOf(one.kind) == severity; });
}

CheckReport Check(const ClusterView& view, const StoreOpener& open_store,
                  const std::vector<Slru>& slrus, const Progress& progress,
                  std::chrono::milliseconds witness_time) {
  Pass pass(view, open_store, progress, witness_time);
  pass.CheckControlFile();
  return pass.Run(slrus);
}

CheckReport CheckPages(const ClusterView& view, const StoreOpener& open_store,
                       std::chrono::milliseconds witness_time) {
  CheckReport report = Pass(view, open_store, {}, witness_time).Run(SlrusOf(view.data.version));
  std::erase_if(report.findings, [](const Finding& finding) { return !finding.verdict; });
  return report;
}

CheckReport CheckUntilSure(ClusterView& view, const StoreOpener& open_store,
                           const std::function<ClusterView()>& look_again, const Progress& progress,
                           std::chrono::milliseconds witness_time) {
  const auto check_all = [&] {
    CheckReport report =
        Check(view, open_store, SlrusOf(view.data.version), progress, witness_time);
    std::vector<Finding> findings = CheckDirectories(view.data, *view.folder);
    std::ranges::move(report.findings, std::back_inserter(findings));
    std::ranges::move(CheckReferences(view), std::back_inserter(findings));
    Arrange(findings);
    report.findings = std::move(findings);
    return report;
  };
  CheckReport report = check_all();
  for (int pass = 1; pass < kMostPasses && report.Count(Severity::kError) > 0; ++pass) {
    if (view.server_runs) std::this_thread::sleep_for(kPauseBetweenPasses);
    const ClusterView last = std::exchange(view, look_again());
    if (!last.server_runs && !view.server_runs && last.mounted == view.mounted &&
        last.control.checkpoint == view.control.checkpoint) {
      break;
    }
    const CheckReport before = std::exchange(report, check_all());
    if (ErrorsOf(before) == ErrorsOf(report)) break;
  }
  return report;
}

}  // namespace clogfs
