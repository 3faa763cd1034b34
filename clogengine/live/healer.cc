#include "clogengine/live/healer.h"

#include <spdlog/spdlog.h>

#include "clogengine/pg/page_content.h"
#include "iosched/descriptor.h"

namespace clogfs {
namespace {

// A bad sector spoils only its own page, and writing that page makes the drive replace the sector.
NativeSegment Salvage(TrackedFile& file) {
  const uint64_t size = std::min<uint64_t>(file.Stat().st_size, kSegmentBytes);
  NativeSegment native{Bytes()};
  for (PageNumber page = 0; page < PagesIn(size); ++page) {
    try {
      *native.content += file.Read(page * kPageBytes, kPageBytes);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::io_error) throw;
      native.content->append(PageLength(size, page), '\0');
      native.damaged.set(page);
    }
  }
  return native;
}

// Until a server starts, the WAL may yet be replaced by one that lacks the recent commits.
SharedBytes ImageToWrite(const Recorded& recorded, PageNumber page, ByteView native,
                         const Diagnosis::Page& cure, const Treatment& treatment) {
  if (cure.remedy != Remedy::kHeal && cure.remedy != Remedy::kMerge) return nullptr;
  if (treatment.occasion != Occasion::kMount) return cure.image;
  const PageId id{recorded.segment, page};
  const Provenance& provenance = recorded.summary.provenance;
  if (cure.remedy == Remedy::kHeal) {
    return Share(treatment.witness->AsOfCheckpoint(id, *cure.image, provenance));
  }
  Bytes merged(native);
  for (const Difference& place : Differences(id, *cure.image, native)) {
    if (treatment.witness->IsRecent(id.segment.slru, place.entry, provenance)) continue;
    TakePlace(place, *cure.image, merged);
  }
  return merged != native ? Share(std::move(merged)) : nullptr;
}

// `allowed` are the differing pages that may be written now.
std::map<PageNumber, SharedBytes> ImagesToWrite(const Recorded& recorded,
                                                const NativeSegment& native,
                                                const Diagnosis& diagnosis, PageSet allowed,
                                                const Treatment& treatment) {
  const ByteView found = native.content ? *native.content : ByteView();
  std::map<PageNumber, SharedBytes> images;
  for (PageNumber page = 0; page < recorded.summary.Pages(); ++page) {
    SharedBytes image;
    if (const auto cure = diagnosis.pages.find(page); cure != diagnosis.pages.end()) {
      if (allowed[page])
        image = ImageToWrite(recorded, page, PageOf(found, page), cure->second, treatment);
      if (!image && PageOf(found, page).size() < kPageBytes) break;
    } else if (treatment.unsettled[page] && !native.damaged[page]) {
      image = Share(Bytes(PageOf(found, page)));
    }
    if (image) images[page] = std::move(image);
  }
  return images;
}

}  // namespace

std::string Healer::PathOf(SegmentId segment) const {
  return natives_.at(segment.slru).PathOf(SegmentName(segment));
}

// We may still have a file open that someone has replaced. Null if it is missing.
std::shared_ptr<TrackedFile> Healer::OpenByName(SegmentId segment) {
  NativeDirectory& directory = natives_.at(segment.slru);
  const std::string name = SegmentName(segment);
  std::shared_ptr<TrackedFile> file = directory.OpenIfPresent(name, Access::kRead);
  if (!file || file->Stat().st_ino == directory.Stat(name).value_or(FileStatus{}).st_ino)
    return file;
  directory.CloseReplacedFiles();
  return directory.OpenIfPresent(name, Access::kRead);
}

NativeSegment Healer::Examine(const Recorded& recorded) {
  NativeSegment native;
  if (const std::shared_ptr<TrackedFile> file = OpenByName(recorded.segment)) {
    const FileStatus before = file->Stat();
    try {
      native.content = file->Read(0, kSegmentBytes);
    } catch (const std::system_error&) {
      native = Salvage(*file);
    }
    if (StampOf(file->Stat()) == StampOf(before)) native.status = before;
  }
  const ByteView found = native.content ? *native.content : ByteView();
  native.damaged |= DamagedPages(recorded.summary, found);
  return native;
}

SharedBytes Healer::VerifiedPage(Recorded& recorded, PageNumber page) {
  const PageId id{recorded.segment, page};
  // With no server, the native file may rightly have changed since the page was cached.
  const bool server_runs = servers_.GatedServerRuns();
  if (SharedBytes cached = server_runs ? recorded.copy.CachedPage(id) : nullptr) return cached;

  SharedBytes image;
  try {
    const auto file =
        server_runs ? natives_.at(id.segment.slru).Open(SegmentName(id.segment), Access::kRead)
                    : OpenByName(id.segment);
    if (file) image = Share(file->Read(page * kPageBytes, PageLength(recorded.summary.size, page)));
  } catch (const std::system_error& error) {
    spdlog::warn("{}; trying the copy", error.what());
  }
  if (!image || !recorded.summary.Matches(page, *image)) {
    if (!Heal(recorded) || page >= recorded.summary.Pages()) return nullptr;
    image = recorded.copy.GoodPage(id, recorded.summary);
    if (history_.IsLost(id)) image = nullptr;
  }
  if (!image) ThrowErrno(EIO, "find a good copy of a page of", PathOf(id.segment));
  recorded.copy.CachePage(id, image);
  return image;
}

bool Healer::Heal(Recorded& recorded) {
  if (!lineage_.Confirm(recorded.copy)) return false;
  const bool server_runs = servers_.GatedServerRuns();
  bool heard = server_runs;
  try {
    const NativeSegment native = Examine(recorded);
    std::shared_ptr<const Hearing> hearing;
    if (!server_runs && !native.Sound()) {
      hearing = lineage_.HearLately(recorded.copy);
      if (!hearing->testimony.confirms_copy) {
        lineage_.Lose(recorded.copy, hearing->testimony);
        return false;
      }
    }
    heard = true;
    const Remainder left = Treat(recorded, native,
                                 {server_runs ? Occasion::kServerRuns : Occasion::kIdle,
                                  hearing ? &hearing->witness : nullptr});
    return server_runs || (native.content && left.disputed.none() && left.passable.none());
  } catch (const std::system_error& error) {
    if (!heard) throw;
    spdlog::error("cannot heal \"{}\": {}", PathOf(recorded.segment), error.what());
    return true;
  }
}

Remainder Healer::Treat(Recorded& recorded, const NativeSegment& native,
                        const Treatment& treatment) {
  const PageSet in_flight = treatment.unsettled_are_in_flight ? treatment.unsettled : PageSet();
  const Diagnosis diagnosis = Diagnose(recorded, native, treatment.witness, in_flight);
  Remainder left{diagnosis.With(Remedy::kDispute),
                 diagnosis.With(Remedy::kGiveUp) | diagnosis.With(Remedy::kHeal),
                 diagnosis.With(Remedy::kKeep) | diagnosis.With(Remedy::kMerge)};
  history_.NoteDiagnosis(recorded.segment, left.disputed, diagnosis.With(Remedy::kGiveUp));

  const bool by_the_disk = native.Untouched(recorded.summary) && !servers_.Resting();
  const bool may_heal =
      left.disputed.none() && (treatment.occasion != Occasion::kIdle || by_the_disk);
  const auto images =
      ImagesToWrite(recorded, native, diagnosis, may_heal ? ~PageSet() : in_flight, treatment);
  if (left.disputed.none()) {
    left.passable &= ~RecordNativePages(recorded, diagnosis, treatment.occasion);
  }

  // Even with no page to put in it, since PostgreSQL takes a missing file for zeros.
  const bool must_exist = may_heal && left.passable.none() && !recorded.copy.salvaged();
  if (!images.empty() || (!native.content && must_exist)) {
    WritePages(recorded.segment, native, images);
  }
  for (const auto& [page, image] : images) left.wrong.reset(page);
  return left;
}

// Makes the copy agree where the native page is kept or merged. Returns those pages.
PageSet Healer::RecordNativePages(Recorded& recorded, const Diagnosis& diagnosis,
                                  Occasion occasion) {
  auto& [copy, segment, summary] = recorded;
  PageSet pages = diagnosis.With(Remedy::kKeep);
  if (occasion != Occasion::kIdle) pages |= diagnosis.With(Remedy::kMerge);
  if (pages.none() || protection_.Copy().get() != &copy || servers_.Resting()) return {};

  // Whoever wrote the file may not have synced it.
  if (OpenByName(segment)) natives_.at(segment.slru).MarkDirty(SegmentName(segment));
  summary.provenance.stamp = kNoStamp;
  for (const PageNumber page : Numbers(pages)) {
    const auto& [remedy, image] = diagnosis.pages.at(page);
    if (!image) {
      summary.size = std::min<uint64_t>(summary.size, page * kPageBytes);
      protection_.LogAndPublish(copy, PagesRecord{segment, summary});
      break;
    }
    if (summary.Matches(page, *image)) continue;
    summary.size = std::max<uint64_t>(summary.size, page * kPageBytes + image->size());
    summary.crcs.at(page) = Crc32c(*image);
    if (remedy == Remedy::kKeep) summary.provenance.NoteFound(segment, page * kPageBytes, *image);
    protection_.LogAndPublish(copy, PagesRecord{segment, summary, page, {image}});
  }
  if (diagnosis.With(Remedy::kKeep).any()) {
    spdlog::warn("kept \"{}\" as someone has replaced it, since the copy was no good",
                 PathOf(segment));
    kernel_cache_.StartDropping();
  }
  return pages;
}

void Healer::WritePages(SegmentId segment, const NativeSegment& native,
                        const std::map<PageNumber, SharedBytes>& images) {
  const ByteView found = native.content ? *native.content : ByteView();
  size_t healed = 0;
  bool displaces = false;
  for (const auto& [page, image] : images) {
    // An unreadable page stands there as zeros, and may be meant to be zeros.
    const bool changes = native.damaged[page] && (PageOf(found, page) != *image || IsBlank(*image));
    healed += changes ? 1 : 0;
    displaces |= changes && !PageOf(found, page).empty();
  }
  if (displaces) trash_.KeepDisplaced(segment, found);

  NativeDirectory& directory = natives_.at(segment.slru);
  // A new file follows its directory in allowing the group to read, as PostgreSQL's do.
  const std::shared_ptr<TrackedFile> file =
      native.content
          ? directory.Open(SegmentName(segment), Access::kReadWrite)
          : directory.Create(SegmentName(segment), directory.Stat(".").value().st_mode & 0640);
  for (const auto& [page, image] : images) file->Write(page * kPageBytes, image);

  counters_.pages_healed += healed;
  if (!native.content || healed > 0) history_.NoteHealing(segment, healed, !native.content);
}

}  // namespace clogfs
