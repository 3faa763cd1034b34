#include "clogengine/live/healing/healer.h"

#include <spdlog/spdlog.h>

#include "clogengine/pg/page_content.h"
#include "iosched/descriptor.h"

namespace clogfs {
namespace {

// As many as pg_xact can have. In a larger directory, reading every inode would hold up the mount,
// so a file there that is not missing waits for a read or the scrubber.
constexpr size_t kMostSegmentsMeasured = 4096;
// Each takes a record in the log, which must not fill up.
constexpr size_t kMostCondemnedSegments = 4096;
constexpr int kMostRestores = 5;

// Until a server starts, the WAL may yet be replaced by one that lacks the recent commits.
SharedBytes ImageToWrite(const Recorded& recorded, PageNumber page, ByteView native,
                         const Diagnosis::Page& cure, const Treatment& treatment) {
  if (cure.remedy == Remedy::kBlend) return cure.image;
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

Bytes Healer::Read(SecondCopy* copy, SegmentId segment, uint64_t offset, size_t size) {
  Bytes content;
  std::optional<Recorded> recorded = FindRecorded(copy, segment);
  while (recorded && content.size() < size && offset + content.size() < recorded->summary.size) {
    const uint64_t at = offset + content.size();
    const SharedBytes page = VerifiedPage(*recorded, at / kPageBytes);
    if (!page) return files_.Open(segment, Access::kRead)->Read(offset, size);
    content.append(*page, at % kPageBytes, size - content.size());
  }
  if (content.size() == size) return content;
  const auto file =
      recorded ? files_.OpenIfPresent(segment, Access::kRead) : files_.Open(segment, Access::kRead);
  if (file) content += file->Read(offset + content.size(), size - content.size());
  return content;
}

std::optional<FileStatus> Healer::RestoreAndStat(SecondCopy* copy, SegmentId segment) {
  std::optional<FileStatus> status = files_.Stat(segment);
  std::optional<Recorded> recorded = FindRecorded(copy, segment);
  if (!recorded || (status && status->st_size >= recorded->summary.size)) return status;

  // Whoever removed the file may do so again while it is being restored.
  status.reset();
  for (int attempt = 0; !status; ++attempt) {
    // PostgreSQL would take ENOENT for a page of zeros.
    if (attempt == kMostRestores) ThrowErrno(EIO, "restore", files_.PathOf(segment));
    files_.DirectoryOf(segment).CloseReplacedFiles();
    const bool copy_stands = Heal(*recorded);
    status = files_.Stat(segment);
    if (!copy_stands) return status;
  }
  status->st_size = std::max<off_t>(status->st_size, recorded->summary.size);
  return status;
}

bool Healer::WriteAgain(PageId page) {
  const SegmentLocks::Guard lock = files_.Lock(page.segment);
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  std::optional<Recorded> recorded = FindRecorded(copy.get(), page.segment);
  if (recorded && page.page >= recorded->summary.Pages()) recorded.reset();
  std::shared_ptr<TrackedFile> file;
  SharedBytes found;
  const auto reads_right = [&] {
    file = files_.OpenIfPresent(page.segment, Access::kReadWrite);
    found = Share(file ? file->Read(page.page * kPageBytes, kPageBytes) : Bytes());
    return (recorded && recorded->summary.Matches(page.page, *found)) ||
           journal_.debts().Accepts(page, *found);
  };
  // What healing wrote is in no record that the new worker has replayed.
  if (!reads_right() && !(recorded && Heal(*recorded) && reads_right())) return false;
  if (!found->empty()) {
    files_.Write(page.segment, *file, page.page * kPageBytes, found);
  } else {
    journal_.debts().Forget(page);  // Its first write had not begun, and will be repeated.
  }
  return true;
}

void Healer::RecordWhole(SecondCopy& copy, SegmentId segment) {
  const std::optional<FileStatus> status = files_.Stat(segment);
  if (!status || !S_ISREG(status->st_mode) || status->st_size > off_t{kSegmentBytes}) return;
  const Bytes content = Read(&copy, segment, 0, kSegmentBytes);
  const SegmentSummary before = copy.Summary(segment).value_or(SegmentSummary{});
  PagesRecord record{segment, {static_cast<uint32_t>(content.size()), {}, before.provenance}};
  Provenance& provenance = record.summary.provenance;
  const size_t known = std::min<size_t>(before.size - before.size % kPageBytes, content.size());
  provenance.NoteFound(segment, known, ByteView(content).substr(known));
  damage_.EndRefusal(segment, before.provenance.condemned & ~provenance.condemned);
  provenance.stamp = before.size == 0
                         ? VouchFor(segment, provenance, content, *status, world_.clock.Today())
                         : kNoStamp;
  for (PageNumber page = 0; page < record.summary.Pages(); ++page) {
    record.images.push_back(Share(Bytes(PageOf(content, page))));
    record.summary.crcs.at(page) = Crc32c(*record.images.back());
  }
  journal_.LogAndPublish(copy, record);
}

SharedBytes Healer::VerifiedPage(Recorded& recorded, PageNumber page) {
  const PageId id{recorded.segment, page};
  // With no server, the native file may rightly have changed since the page was cached.
  const bool server_runs = lifecycle_.Now().GatedServerRuns();
  if (SharedBytes cached = server_runs ? recorded.copy.CachedPage(id) : nullptr) return cached;

  SharedBytes image;
  try {
    const auto file =
        server_runs ? files_.Open(id.segment, Access::kRead) : files_.OpenByName(id.segment);
    if (file) image = Share(file->Read(page * kPageBytes, PageLength(recorded.summary.size, page)));
  } catch (const std::system_error& error) {
    spdlog::warn("{}; trying the copy", error.what());
  }
  if (!image || !recorded.summary.Matches(page, *image)) {
    if (!Heal(recorded) || page >= recorded.summary.Pages()) return nullptr;
    image = recorded.copy.GoodPage(id, recorded.summary);
    if (damage_.IsLost(id)) image = nullptr;
  }
  if (!image) ThrowErrno(EIO, "find a good copy of a page of", files_.PathOf(id.segment));
  recorded.copy.CachePage(id, image);
  return image;
}

bool Healer::Heal(Recorded& recorded) {
  if (!lineage_.KeepOrVoid(recorded.copy)) return false;
  const bool server_runs = lifecycle_.Now().GatedServerRuns();
  bool heard = server_runs;
  try {
    const NativeSegment native = files_.Examine(recorded);
    std::shared_ptr<const WalComparison> comparison;
    if (!server_runs && !native.Sound()) {
      comparison = lineage_.CompareWithWalLately(recorded.copy);
      if (!comparison->check.confirmed) lineage_.Lose(recorded.copy, comparison->check);
      if (!comparison->check.AllowsHealing()) return false;
    }
    heard = true;
    const Remainder left = Treat(recorded, native,
                                 {server_runs ? Occasion::kServerRuns : Occasion::kIdle,
                                  comparison ? &comparison->witness : nullptr});
    return server_runs || (native.content && left.disputed.none() && left.passable.none());
  } catch (const std::system_error& error) {
    if (!heard) throw;
    spdlog::error("cannot heal \"{}\": {}", files_.PathOf(recorded.segment), error.what());
    return true;
  }
}

Remainder Healer::Treat(Recorded& recorded, const NativeSegment& native,
                        const Treatment& treatment) {
  const PageSet in_flight = treatment.unsettled_are_in_flight ? treatment.unsettled : PageSet();
  const Diagnosis diagnosis =
      Diagnose(recorded, native, treatment.witness, in_flight,
               treatment.occasion == Occasion::kServerRuns
                   ? std::optional(ServerRun{lineage_.control().CleanStart()})
                   : std::nullopt);
  Remainder left{diagnosis.With(Remedy::kDispute),
                 diagnosis.With(Remedy::kGiveUp) | diagnosis.With(Remedy::kHeal),
                 diagnosis.With(Remedy::kKeep) | diagnosis.With(Remedy::kMerge) |
                     diagnosis.With(Remedy::kBlend)};
  damage_.NoteDiagnosis(recorded.segment, left.disputed, diagnosis.With(Remedy::kGiveUp));

  const bool by_the_disk = native.Untouched(recorded.summary) && !lifecycle_.Now().Resting();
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
    WritePages(recorded.segment, native, images, in_flight);
  }
  for (const auto& [page, image] : images) left.wrong.reset(page);
  return left;
}

// Makes the copy agree where the native page is kept or merged. Returns those pages.
PageSet Healer::RecordNativePages(Recorded& recorded, const Diagnosis& diagnosis,
                                  Occasion occasion) {
  auto& [copy, segment, summary] = recorded;
  const PageSet blended = diagnosis.With(Remedy::kBlend);
  PageSet pages = diagnosis.With(Remedy::kKeep) | blended;
  if (occasion != Occasion::kIdle) pages |= diagnosis.With(Remedy::kMerge);
  if (pages.none() || lifecycle_.Copy().get() != &copy || lifecycle_.Now().Resting()) return {};

  if (blended.any()) KeepCopyInTrash(recorded);
  // Whoever wrote the file may not have synced it.
  if (files_.OpenByName(segment)) files_.MarkDirty(segment);
  summary.provenance.stamp = kNoStamp;
  for (const PageNumber page : Numbers(pages)) {
    const auto& [remedy, image, found_bits] = diagnosis.pages.at(page);
    if (!image) {
      summary.size = std::min<uint64_t>(summary.size, page * kPageBytes);
      journal_.LogAndPublish(copy, PagesRecord{segment, summary});
      break;
    }
    if (summary.Matches(page, *image)) continue;
    summary.size = std::max<uint64_t>(summary.size, page * kPageBytes + image->size());
    summary.crcs.at(page) = Crc32c(*image);
    if (remedy == Remedy::kKeep) summary.provenance.NoteFound(segment, page * kPageBytes, *image);
    summary.provenance.found_bits = std::max(summary.provenance.found_bits, found_bits);
    journal_.LogAndPublish(copy, PagesRecord{segment, summary, page, {image}});
  }
  if (blended.any()) {
    damage_.NoteReplaced(segment, blended);
    world_.kernel_cache.StartDropping();
  }
  if (diagnosis.With(Remedy::kKeep).any()) {
    spdlog::warn("kept \"{}\" as someone has replaced it, since the copy was no good",
                 files_.PathOf(segment));
    world_.kernel_cache.StartDropping();
  }
  return pages;
}

// The file that takes its place may be the worse of the two.
void Healer::KeepCopyInTrash(const Recorded& recorded) try {
  Bytes content;
  for (PageNumber page = 0; page < recorded.summary.Pages(); ++page) {
    const SharedBytes image = recorded.copy.GoodPage({recorded.segment, page}, recorded.summary);
    if (!image) break;
    content += *image;
  }
  trash_.KeepRemoved(recorded.segment, content);
} catch (const std::system_error& error) {
  spdlog::warn("could not keep a segment in the trash: {}", error.what());
}

void Healer::WritePages(SegmentId segment, const NativeSegment& native,
                        const std::map<PageNumber, SharedBytes>& images, PageSet in_flight) {
  const ByteView found = native.content ? *native.content : ByteView();
  size_t healed = 0;
  bool displaces = false;
  for (const auto& [page, image] : images) {
    // To finish a write that the last worker had begun is no healing.
    if (in_flight[page] && journal_.debts().WasUnderWay({segment, page}, PageOf(found, page)))
      continue;
    // An unreadable page stands there as zeros, and may be meant to be zeros.
    const bool changes = native.damaged[page] && (PageOf(found, page) != *image || IsBlank(*image));
    healed += changes ? 1 : 0;
    displaces |= changes && !PageOf(found, page).empty();
  }
  const uint64_t end =
      images.empty() ? 0 : images.rbegin()->first * kPageBytes + images.rbegin()->second->size();
  if (healed > 0 && !lifecycle_.Now().GatedServerRuns())
    room_.Require((displaces ? found.size() : 0) + end - std::min<uint64_t>(end, found.size()));
  if (displaces) trash_.KeepDisplaced(segment, found);

  NativeDirectory& directory = files_.DirectoryOf(segment);
  // A new file follows its directory in allowing the group to read, as PostgreSQL's do.
  const std::shared_ptr<TrackedFile> file =
      native.content
          ? directory.Open(SegmentName(segment), Access::kReadWrite)
          : directory.Create(SegmentName(segment), directory.Stat(".").value().st_mode & 0640);
  for (const auto& [page, image] : images) files_.Write(segment, *file, page * kPageBytes, image);

  counters_.pages_healed += healed;
  if (!native.content || healed > 0) damage_.NoteHealing(segment, healed, !native.content);
}

uint64_t Healer::Scrub(SegmentId segment) {
  // These wait for the device, so they come before the lock.
  files_.DirectoryOf(segment).Reload(SegmentName(segment));
  PageSet doubted;
  if (const auto copy = lifecycle_.Copy()) doubted = copy->DoubtedPages(segment);

  const SegmentLocks::Guard lock = files_.Lock(segment);
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  if (!copy) return 0;
  const std::optional<FileStatus> status = RestoreAndStat(copy.get(), segment);
  if (!status) return 0;
  if (std::optional<Recorded> recorded = FindRecorded(copy.get(), segment)) {
    const NativeSegment native = files_.Examine(*recorded);
    if (native.Sound()) damage_.NoteDiagnosis(segment, {}, {});
    if (!native.Sound() && !Heal(*recorded)) return 0;
    MendCopy(*recorded, native.content.value_or(""), doubted);
    RecordWhatIsNew(*recorded, native);
  } else if (room_.MayGrow()) {
    RecordWhole(*copy, segment);
  }
  return std::min<uint64_t>(status->st_size, kSegmentBytes);
}

// The file may have grown, or have a stamp that the copy lacks. Its late XIDs may be outdated.
void Healer::RecordWhatIsNew(const Recorded& recorded, const NativeSegment& native) {
  auto [copy, segment, summary] = recorded;
  if (!native.content) return;
  if (native.content->size() > summary.size) return RecordWhole(copy, segment);
  if (!native.Sound() || !native.status) return;
  if (summary.provenance.HasLateFromBefore(lineage_.control().Durable().checkpoint)) {
    summary.provenance.late = nullptr;
  } else if (native.Untouched(summary)) {
    return;
  }
  summary.provenance.stamp =
      VouchFor(segment, summary.provenance, *native.content, *native.status, world_.clock.Today());
  if (summary.provenance.stamp != kNoStamp)
    journal_.LogAndPublish(copy, PagesRecord{segment, summary});
}

// Page by page, so that one which is lost on both sides does not hold up the others.
void Healer::MendCopy(const Recorded& recorded, ByteView native, PageSet doubted) {
  const auto& [copy, segment, summary] = recorded;
  for (PageNumber page = 0; page < summary.Pages(); ++page) {
    if (!doubted[page] || copy.KeepsIntact({segment, page}, summary)) continue;
    const ByteView found = PageOf(native, page).substr(0, PageLength(summary.size, page));
    const SharedBytes image =
        summary.Matches(page, found) ? Share(Bytes(found)) : copy.CachedPage({segment, page});
    if (!image) continue;
    journal_.LogAndPublish(copy, PagesRecord{segment, summary, page, {image}});
    damage_.NoteMendedCopy({segment, page});
  }
}

bool Healer::Mend(SegmentId segment) {
  const SegmentLocks::Guard lock = files_.Lock(segment);
  return MendLocked(segment);
}

bool Healer::MendLocked(SegmentId segment) {
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  // A condemned file that was missing may have been brought back.
  if (copy && copy->Summary(segment) && !FindRecorded(copy.get(), segment)) {
    RecordWhole(*copy, segment);
  }
  std::optional<Recorded> recorded = FindRecorded(copy.get(), segment);
  if (!recorded) return false;
  NativeSegment native = files_.Examine(*recorded);
  if (!native.Sound()) {
    if (!Heal(*recorded)) return false;
    native = files_.Examine(*recorded);
  }
  if (native.Sound()) damage_.NoteDiagnosis(segment, {}, {});
  if (native.Sound() || Diagnose(*recorded, native, nullptr).With(Remedy::kDispute).any()) {
    RecordWhatIsNew(*recorded, native);
    return true;
  }
  return false;
}

bool Healer::Reclaim(SegmentId segment) {
  const SegmentLocks::Guard lock = files_.Lock(segment);
  if (!MendLocked(segment)) return false;
  files_.Accept(segment);
  return true;
}

// The recorded segments whose files may differ. Decay on the disk waits for a read or the scrubber.
std::vector<SegmentId> Healer::Suspects(SecondCopy& copy, const Round& round) {
  std::vector<SegmentId> segments = copy.Segments();
  if (round.reads_everything) return segments;
  const std::vector<SegmentId> listed = files_.List();
  std::map<Slru, size_t> count;
  for (const SegmentId segment : segments) ++count[segment.slru];
  std::erase_if(segments, [&](SegmentId segment) {
    if (!std::ranges::binary_search(listed, segment)) return false;
    if (count[segment.slru] > kMostSegmentsMeasured) return true;
    const std::optional<FileStatus> status = files_.Stat(segment);
    const std::optional<SegmentSummary> summary = copy.Summary(segment);
    return status && summary &&
           (StampOf(*status) == summary->provenance.stamp ||
            ChangeTimeOf(*status) < round.changed_since);
  });
  return segments;
}

RoundResult Healer::MendAll(SecondCopy& copy, const Round& round) {
  const bool was_in_use = !round.settled && !copy.salvaged();
  PagesBySegment work;
  for (const SegmentId segment : Suspects(copy, round)) work[segment];
  for (const auto& [page, end] : copy.unsettled_pages()) {
    if (round.settled && end > *round.settled) work[page.segment].set(page.page);
  }

  RoundResult result;
  std::optional<WalComparison> comparison;
  const auto copy_stands = [&] {
    if (round.occasion == Occasion::kServerRuns) return true;
    if (!comparison) comparison = lineage_.CompareWithWal(copy);
    result.check = comparison->check;
    return result.check.AllowsHealing();
  };
  for (const auto& [segment, unsettled] : work) {
    if (journal_.SyncDue()) journal_.SyncAll();
    const SegmentLocks::Guard lock = files_.Lock(segment);
    // Once the state is void, the native files run ahead of the copy.
    if (was_in_use && lifecycle_.Copy().get() != &copy) return {};
    std::optional<Recorded> recorded = FindRecorded(&copy, segment);
    if (!recorded) continue;
    try {
      const NativeSegment native = files_.Examine(*recorded);
      if (!native.Sound() && !copy_stands()) continue;
      const Remainder left = Treat(*recorded, native,
                                   {round.occasion, comparison ? &comparison->witness : nullptr,
                                    unsettled, round.takes_over});
      // Someone may have put another file in its place, and nothing else is left to tell of that.
      if (round.takes_over && round.occasion == Occasion::kServerRuns && native.content) {
        files_.MarkDirty(segment);
      }
      if (left.disputed.any()) result.disputed[segment] = left.disputed;
      if (left.wrong.any()) result.wrong[segment] = left.wrong;
    } catch (const std::system_error& error) {
      // A server is better off with a worker, and the copy stands in for the file.
      if ((round.settled && round.occasion != Occasion::kServerRuns) || copy.salvaged()) throw;
      result.failed = true;
      if (!copy_stands()) return result;
      spdlog::error("cannot heal a segment: {}", error.what());
    }
  }
  return result;
}

void Healer::RecordDamage() {
  size_t count = 0;
  for (const auto& [segment, pages] : damage_.TakeUnrecorded()) {
    if (++count > kMostCondemnedSegments) return;
    try {
      Condemn(segment, pages);
    } catch (const std::system_error& error) {
      return spdlog::warn("the damage is not on record: {}", error.what());
    }
  }
  damage_.NoteRecorded();
}

void Healer::Condemn(SegmentId segment, PageSet pages) {
  const SegmentLocks::Guard lock = files_.Lock(segment);
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  if (!copy) return;
  if (!copy->Summary(segment)) RecordWhole(*copy, segment);
  SegmentSummary summary = copy->Summary(segment).value_or(SegmentSummary{});
  if ((pages & ~summary.provenance.condemned).none()) return;
  summary.provenance.condemned |= pages;
  journal_.LogAndPublish(*copy, PagesRecord{segment, summary});
}

}  // namespace clogfs
