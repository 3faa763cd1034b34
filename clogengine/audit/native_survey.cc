#include "clogengine/audit/native_survey.h"

#include <fmt/core.h>

#include "clogengine/audit/finding.h"
#include "clogengine/page_order.h"
#include "clogengine/problem.h"
#include "clogengine/recovery.h"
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

class NativeSurvey final : public Survey {
 public:
  NativeSurvey(const ClusterView& view, StoredCopy stored)
      : data_(view.folder),
        version_(view.data.version),
        shut_down_(view.control.state == ClusterState::kShutDown),
        oldest_active_xid_(view.control.oldest_active_xid),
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

  std::vector<SegmentFacts> Inspect(Slru slru, std::span<const uint32_t> numbers) override {
    const std::unique_ptr<Directory> folder =
        data_->Stat(SlruPath(slru, version_)) ? OpenSlruFolder(*data_, slru, version_) : nullptr;
    std::vector<SegmentFacts> all = InspectEach(slru, numbers, [&](SegmentId segment) {
      const std::string name = SegmentName(segment);
      const auto read = [&] { return folder->Open(name, Access::kRead)->Read(0, kSegmentBytes); };
      return FactsOfSegment(segment, folder ? folder->Stat(name) : std::nullopt, read, copy_.get());
    });
    for (size_t i = 0; i < all.size(); ++i) {
      if (all[i].damaged.any() && Crashed()) NoteUnsettled({slru, numbers[i]}, all[i]);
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
    if (!crashed_) crashed_ = !shut_down_ && !StoppedCleanly(*copy_);
    return *crashed_;
  }

  // After a power cut, either side may have a write or an unlink that the other lacks.
  void NoteUnsettled(SegmentId segment, SegmentFacts& facts) {
    const SegmentSummary summary = copy_->Summary(segment).value();
    for (PageNumber page = 0; page < summary.Pages(); ++page) {
      if (!facts.damaged[page] || facts.lost[page]) continue;
      const SharedBytes recorded = copy_->GoodPage({segment, page}, summary);
      facts.unsettled[page] =
          !facts.Exists() || (recorded && CrashExplains({segment, page}, *recorded));
    }
  }

  bool CrashExplains(PageId page, ByteView recorded) {
    const Slru slru = page.segment.slru;
    const Bytes native = Read(page.segment, page.page * kPageBytes, kPageBytes);
    // The last checkpoint's barrier gave both sides the status of all that had ended before it.
    if (slru == Slru::kXact && oldest_active_xid_ != 0 &&
        DifferBefore(oldest_active_xid_, page, recorded, native)) {
      return false;
    }
    return copy_->unsettled_pages().contains(page) || CouldFollow(slru, recorded, native);
  }

  const std::shared_ptr<Directory> data_;
  const PostgresVersion version_;
  const bool shut_down_;
  const Xid oldest_active_xid_;
  const std::string doubt_;
  const std::shared_ptr<SecondCopy> copy_;
  std::optional<bool> crashed_;
};

}  // namespace

StoredCopy OpenStoredCopy(Directory& data, const StoreOpener& open_store, ByteView control_image,
                          bool server_runs) {
  StoredCopy stored;
  try {
    const std::shared_ptr<Directory> global = data.OpenDirectory("global/.");
    const StateCondition condition = StateFolder::Inspect(*global);
    if (condition == StateCondition::kAbsent) return {nullptr, "clogfs has no state here"};
    if (condition == StateCondition::kUnreadable) return {nullptr, "the state cannot be read"};
    const EngineSettings settings;
    stored.copy =
        StateFolder(global, *MakePoolDisk(), open_store, settings).Open(StoreAccess::kRead);
    const std::vector<Bytes> images = stored.copy->Control().images;
    const LineageFacts lineage{std::count(images.begin(), images.end(), control_image) > 0,
                               server_runs, data.Stat("backup_label").has_value()};
    stored.doubt =
        condition == StateCondition::kVoid ? "the state is void" : DoubtAbout(lineage).value_or("");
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

std::optional<Bytes> ReadIfPresent(Directory& folder, const std::string& path) {
  if (!folder.Stat(path)) return std::nullopt;
  return ReadWhole(*folder.Open(path, Access::kRead));
}

Bytes ReadControlImage(const DataDirectory& data, Directory& folder) {
  try {
    return ReadLiveControlImage(*folder.Open(kControlFilePath, Access::kRead), data.version);
  } catch (const std::system_error& error) {
    throw Problem(fmt::format("cannot read \"{}\"", data.PathOf(kControlFilePath)),
                  error.code().message() + ".",
                  error.code() == std::errc::permission_denied
                      ? "Mend its permissions: " + ChownCommand(data, kControlFilePath)
                      : "Check that the data directory is complete.",
                  Problem::Kind::kNoDataDirectory);
  }
}

ClusterView ViewNativeFiles(const DataDirectory& data, std::shared_ptr<Directory> folder,
                            const StoreOpener& open_store, bool server_runs) {
  const Bytes image = ReadControlImage(data, *folder);
  ClusterView view{data, std::move(folder), RequireUsableControlFile(data, image), server_runs};
  view.control_image = image;
  view.survey = std::make_unique<NativeSurvey>(
      view, OpenStoredCopy(*view.folder, open_store, image, server_runs));
  return view;
}

}  // namespace clogfs
