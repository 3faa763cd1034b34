#include "clogengine/healer.h"

#include <spdlog/spdlog.h>

#include "iosched/descriptor.h"

namespace clogfs {

PageSet DamagedPages(const SegmentSummary& summary, ByteView native) {
  PageSet damaged;
  for (PageNumber page = 0; page < summary.Pages(); ++page) {
    damaged[page] = !summary.Matches(page, PageOf(native, page));
  }
  return damaged;
}

std::string Healer::PathOf(SegmentId segment) const {
  return natives_.at(segment.slru).name() + "/" + SegmentName(segment);
}

std::optional<Bytes> Healer::ReadNative(SegmentId segment) {
  const auto file = natives_.at(segment.slru).OpenIfPresent(SegmentName(segment), Access::kRead);
  if (!file) return std::nullopt;
  return file->Read(0, kSegmentBytes);
}

SharedBytes Healer::VerifiedPage(const Recorded& recorded, PageNumber page) {
  const PageId id{recorded.segment, page};
  if (SharedBytes cached = recorded.copy.CachedPage(id)) return cached;

  SharedBytes image;
  try {
    const auto file = natives_.at(id.segment.slru).Open(SegmentName(id.segment), Access::kRead);
    image = Share(file->Read(page * kPageBytes, PageLength(recorded.summary.size, page)));
  } catch (const std::system_error& error) {
    spdlog::warn("{}", error.what());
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
  Rewrite(recorded, ReadNative(recorded.segment), unsettled);
}

void Healer::Rewrite(const Recorded& recorded, const std::optional<Bytes>& native,
                     PageSet unsettled) {
  const SegmentId segment = recorded.segment;
  const ByteView found = native ? *native : ByteView();
  const PageSet damaged = DamagedPages(recorded.summary, found);

  std::map<PageNumber, SharedBytes> images;
  PageSet healed;
  bool displaces = false;
  bool would_leave_hole = false;
  for (PageNumber page = 0; page < recorded.summary.Pages(); ++page) {
    if (!damaged[page] && !unsettled[page]) continue;
    const size_t present = PageOf(found, page).size();
    SharedBytes image = recorded.copy.GoodPage({segment, page}, recorded.summary);
    if (!image && damaged[page]) {
      NoteLoss({segment, page});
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
  if (!native) {
    spdlog::warn("restored the missing segment \"{}\"", PathOf(segment));
  } else if (healed.any()) {
    spdlog::warn("healed {} page(s) of \"{}\"", healed.count(), PathOf(segment));
  }
}

void Healer::NoteLoss(PageId page) {
  const std::lock_guard lock(mutex_);
  if (!lost_.insert(page).second) return;
  spdlog::error("page {} of \"{}\" is damaged, and so is its copy", page.page,
                PathOf(page.segment));
}

size_t Healer::LostPages() const {
  const std::lock_guard lock(mutex_);
  return lost_.size();
}

void Healer::ForgetAllLosses() {
  const std::lock_guard lock(mutex_);
  lost_.clear();
}

void Healer::ForgetLosses(SegmentId segment) {
  const std::lock_guard lock(mutex_);
  lost_.erase(lost_.lower_bound({segment, 0}), lost_.lower_bound({segment, kPagesPerSegment}));
}

}  // namespace clogfs
