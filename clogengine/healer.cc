#include "clogengine/healer.h"

#include <spdlog/spdlog.h>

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

}  // namespace

std::optional<Recorded> FindRecorded(SecondCopy* copy, SegmentId segment) {
  const std::optional<SegmentSummary> summary = copy ? copy->Summary(segment) : std::nullopt;
  if (!summary) return std::nullopt;
  return Recorded{*copy, segment, *summary};
}

PageSet DamagedPages(const SegmentSummary& summary, ByteView native) {
  PageSet damaged;
  for (PageNumber page = 0; page < summary.Pages(); ++page) {
    damaged[page] = !summary.Matches(page, PageOf(native, page));
  }
  return damaged;
}

std::string Healer::PathOf(SegmentId segment) const {
  return natives_.at(segment.slru).PathOf(SegmentName(segment));
}

NativeSegment Healer::Examine(const Recorded& recorded) {
  const SegmentId segment = recorded.segment;
  const auto file = natives_.at(segment.slru).OpenIfPresent(SegmentName(segment), Access::kRead);
  NativeSegment native;
  try {
    if (file) native.content = file->Read(0, kSegmentBytes);
  } catch (const std::system_error&) {
    native = Salvage(*file);
  }
  const ByteView found = native.content ? *native.content : ByteView();
  native.damaged |= DamagedPages(recorded.summary, found);
  return native;
}

SharedBytes Healer::VerifiedPage(const Recorded& recorded, PageNumber page) {
  const PageId id{recorded.segment, page};
  if (SharedBytes cached = recorded.copy.CachedPage(id)) return cached;

  SharedBytes image;
  try {
    const auto file = natives_.at(id.segment.slru).Open(SegmentName(id.segment), Access::kRead);
    image = Share(file->Read(page * kPageBytes, PageLength(recorded.summary.size, page)));
  } catch (const std::system_error& error) {
    spdlog::warn("{}; trying the copy", error.what());
  }
  if (!image || !recorded.summary.Matches(page, *image)) {
    if (!Heal(recorded)) return nullptr;
    image = recorded.copy.GoodPage(id, recorded.summary);
  }
  if (!image) ThrowErrno(EIO, "find a good copy of a page of", PathOf(id.segment));
  recorded.copy.CachePage(id, image);
  return image;
}

bool Healer::Heal(const Recorded& recorded) {
  if (!lineage_.Confirm(recorded.copy)) return false;
  try {
    if (!servers_.Resting()) Restore(recorded, {});
  } catch (const std::system_error& error) {
    spdlog::error("cannot heal \"{}\": {}", PathOf(recorded.segment), error.what());
  }
  return true;
}

void Healer::Restore(const Recorded& recorded, PageSet unsettled) {
  const SegmentId segment = recorded.segment;
  const auto [native, damaged] = Examine(recorded);
  const ByteView found = native ? *native : ByteView();

  std::map<PageNumber, SharedBytes> images;
  PageSet healed;
  bool displaces = false;
  bool would_leave_hole = false;
  for (PageNumber page = 0; page < recorded.summary.Pages(); ++page) {
    if (!damaged[page] && !unsettled[page]) continue;
    const size_t present = PageOf(found, page).size();
    SharedBytes image = recorded.copy.GoodPage({segment, page}, recorded.summary);
    if (!image && damaged[page]) {
      history_.NoteLoss({segment, page});
      would_leave_hole |= present < kPageBytes;
    }
    if (!image || would_leave_hole) continue;
    images[page] = std::move(image);
    healed[page] = damaged[page];
    displaces |= damaged[page] && present > 0;
  }
  if (native && images.empty()) return;

  if (displaces) trash_.KeepDisplaced(segment, found);
  NativeDirectory& directory = natives_.at(segment.slru);
  // A new file follows its directory in allowing the group to read, as PostgreSQL's do.
  const std::shared_ptr<TrackedFile> file =
      native ? directory.Open(SegmentName(segment), Access::kReadWrite)
             : directory.Create(SegmentName(segment), directory.Stat(".").value().st_mode & 0640);
  for (const auto& [page, image] : images) file->Write(page * kPageBytes, image);

  counters_.pages_healed += healed.count();
  if (!native || healed.any()) history_.NoteHealing(segment, healed.count(), !native);
}

}  // namespace clogfs
