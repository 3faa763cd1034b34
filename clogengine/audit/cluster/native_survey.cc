#include "clogengine/audit/cluster/native_survey.h"

#include <fmt/core.h>

#include "clogengine/base/problem.h"
#include "clogengine/rules/recovery_plan.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

bool StoppedCleanly(const SecondCopy& copy) {
  bool clean = false;
  for (auto entry = copy.log()->Read(copy.log()->released()); entry;
       entry = copy.log()->Read(entry->end)) {
    clean = std::holds_alternative<CleanStopRecord>(entry->record);
  }
  return clean;
}

void CompareWithWal(const ClusterView& view, StoredCopy& stored) {
  stored.witness = Witness::Of(view.control, [&](const ControlFile& control) {
    return OutcomesSinceCheckpoint(*view.folder, view.data.version, control);
  });
  const CopyCheck check = CheckCopy(*stored.witness, *stored.copy);
  if (check.confirmed) return;
  stored.doubt = kRestoredFiles;
  // Only in memory, so that repair cannot bring back what the restore has discarded.
  for (const PagesRecord& record : check.corrections) stored.copy->Publish(record, 1);
}

class NativeSurvey final : public Survey {
 public:
  NativeSurvey(const ClusterView& view, StoredCopy stored)
      : data_(view.folder),
        version_(view.data.version),
        shut_down_(view.control.state == ClusterState::kShutDown),
        witness_(std::move(stored.witness)),
        doubt_(std::move(stored.doubt)),
        copy_(doubt_.empty() ? std::move(stored.copy) : nullptr) {}

  std::string WhyUnverified() override { return doubt_; }

  FolderFacts List(Slru slru) override {
    try {
      const std::unique_ptr<Directory> folder = OpenSlruFolder(*data_, slru, version_);
      return FactsOfFolder(slru, folder->Stat(".").value(), folder->List("."), copy_.get());
    } catch (const std::system_error& error) {
      // A directory that is gone still has its recorded segments.
      FolderFacts facts = FactsOfFolder(slru, {}, {}, copy_.get());
      facts.file.error = error.code().value();
      // Its parent may be the one that keeps us out.
      for (const std::string& path : {SlruPath(slru, version_), std::string("pg_multixact")}) {
        if (const std::optional<FileStatus> status = StatIfAllowed(path)) {
          facts.file = {status->st_mode, status->st_uid, facts.file.error};
        }
        if (facts.file.mode != 0 || facts.file.error != EACCES) break;
      }
      return facts;
    }
  }

  std::vector<SegmentFacts> Inspect(Slru slru, std::span<const SegmentNumber> numbers) override {
    std::unique_ptr<Directory> folder;
    try {
      folder = OpenSlruFolder(*data_, slru, version_);
    } catch (const std::system_error& error) {
      const int number = error.code().value();
      if (number != ENOENT) return {numbers.size(), SegmentFacts{{S_IFREG, 0, number}}};
    }
    std::vector<SegmentFacts> all = InspectEach(slru, numbers, [&](SegmentId segment) {
      const std::string name = SegmentName(segment);
      const auto read = [&] { return folder->Open(name, Access::kRead)->Read(0, kSegmentBytes); };
      return FactsOfSegment(segment, folder ? folder->Stat(name) : std::nullopt, read, copy_.get(),
                            witness_ ? &*witness_ : nullptr);
    });
    for (SegmentFacts& facts : all) {
      // After a power cut, the native file may also have an unlink that the copy lacks.
      if (!facts.Exists())
        facts.unsettled = facts.damaged.any() && Crashed() ? facts.damaged & ~facts.lost : 0;
    }
    return all;
  }

  Bytes Read(SegmentId segment, uint64_t offset, size_t size) override {
    try {
      const std::unique_ptr<Directory> folder = OpenSlruFolder(*data_, segment.slru, version_);
      return folder->Open(SegmentName(segment), Access::kRead)->Read(offset, size);
    } catch (const std::system_error&) {
      return {};
    }
  }

 private:
  std::optional<FileStatus> StatIfAllowed(const std::string& path) const {
    try {
      return data_->Stat(path);
    } catch (const std::system_error&) {
      return std::nullopt;
    }
  }

  // A shutdown and an unmount each end in a barrier, after which the two sides must agree.
  bool Crashed() {
    if (!crashed_) crashed_ = !shut_down_ && (copy_->salvaged() || !StoppedCleanly(*copy_));
    return *crashed_;
  }

  const std::shared_ptr<Directory> data_;
  const PostgresVersion version_;
  const bool shut_down_;
  const std::optional<Witness> witness_;
  const std::string doubt_;
  const std::shared_ptr<SecondCopy> copy_;
  std::optional<bool> crashed_;
};

}  // namespace

StoredCopy OpenStoredCopy(const ClusterView& view) {
  StoredCopy stored;
  Directory& data = *view.folder;
  try {
    const std::shared_ptr<Directory> global = data.OpenDirectory("global/.");
    const StateCondition condition = StateFolder::Inspect(*global);
    if (condition == StateCondition::kAbsent) return {nullptr, "clogfs has no state here"};
    const EngineSettings settings;
    const std::unique_ptr<Disk> disk = MakePoolDisk();
    const StateFolder state(global, *disk, view.open_store, settings);
    try {
      if (condition == StateCondition::kUnreadable) throw Malformed("the state cannot be read");
      stored.copy = state.Open(StoreAccess::kRead);
    } catch (const std::runtime_error&) {
      stored.copy = state.Salvage(view.control_image, view.data.version);
      if (!stored.copy) throw;
    }
    const std::vector<Bytes> images = stored.copy->Control().images;
    const LineageFacts lineage{
        stored.copy->salvaged() || std::ranges::count(images, view.control_image) > 0,
        view.server_runs, data.Stat("backup_label").has_value()};
    stored.doubt = condition == StateCondition::kVoid ? "the copy is no longer trusted"
                                                      : DoubtAbout(lineage).value_or("");
    if (stored.doubt.empty()) CompareWithWal(view, stored);
  } catch (const Problem& problem) {
    stored.doubt = std::string(problem.what()) + " (" + problem.detail() + ")";
  } catch (const std::runtime_error& error) {
    stored.doubt = error.what();
  }
  return stored;
}

std::unique_ptr<Directory> OpenSlruFolder(Directory& data, Slru slru, PostgresVersion version) {
  return data.OpenDirectory(SlruPath(slru, version) + "/.");
}

Bytes ReadControlImage(const DataDirectory& data, Directory& folder) {
  try {
    return ReadLiveControlImage(*folder.Open(kControlFilePath, Access::kRead), data.version);
  } catch (const std::system_error& error) {
    throw Problem(
        fmt::format("cannot read \"{}\"", data.PathOf(kControlFilePath)),
        error.code().message() + ".",
        error.code() == std::errc::permission_denied
            ? "Mend its permissions: " + ChownCommand(data, kControlFilePath)
            : "Check that the data directory is complete. If the file is lost, do not run "
              "pg_resetwal: \"" +
                  RepairInvocation(data) + "\" shows how it can be made again.",
        Problem::Kind::kNoDataDirectory);
  }
}

ClusterView ViewNativeFiles(const DataDirectory& data, std::shared_ptr<Directory> folder,
                            const StoreOpener& open_store, bool server_runs, Bytes image) {
  if (image.empty()) image = ReadControlImage(data, *folder);
  ClusterView view{data, std::move(folder), RequireUsableControlFile(data, image), server_runs};
  view.control_image = image;
  view.open_store = open_store;
  view.survey = std::make_unique<NativeSurvey>(view, OpenStoredCopy(view));
  return view;
}

}  // namespace clogfs
