#include "clogengine/state/second_copy.h"

#include <spdlog/spdlog.h>

namespace clogfs {
namespace {

// An update is in memory three times over while it is written, so a flush goes in parts.
constexpr uint64_t kMostUpdateBytes = 2560 * kKiB;
// With its node in the map.
constexpr uint64_t kBytesPerIndexEntry = sizeof(SegmentIndex::value_type) + 48;

}  // namespace

SecondCopy::SecondCopy(std::unique_ptr<Store> store, std::unique_ptr<File> log,
                       uint64_t cache_bytes)
    : catalog_(std::move(store)),
      index_(catalog_.Segments()),
      control_(catalog_.Control()),
      cache_(cache_bytes) {
  const CatalogHead head = catalog_.Head();
  log_ = std::make_shared<IntentLog>(std::move(log), head.epoch, head.applied);
  replayed_end_ = head.applied;
  cache_.SetAside(index_.size() * kBytesPerIndexEntry);
  while (const std::optional<IntentLog::Entry> entry = log_->Read(replayed_end_)) {
    Publish(entry->record, entry->end);
    replayed_end_ = entry->end;
    if (std::holds_alternative<CleanStopRecord>(entry->record)) unsettled_pages_.clear();
    if (const auto* pages = std::get_if<PagesRecord>(&entry->record)) {
      for (PageNumber i = 0; i < pages->images.size(); ++i) {
        unsettled_pages_[{pages->segment, pages->first_page + i}] = entry->end;
      }
    }
  }
}

SecondCopy::SecondCopy(Remains remains)
    : catalog_(std::move(remains.catalog)),
      may_be_old_(std::move(remains.may_be_old)),
      index_(std::move(remains.index)),
      control_(std::move(remains.control)),
      cache_(kPageBytes) {
  constexpr LogPosition kNeverReleased = 1;
  for (auto& [page, image] : remains.images) cache_.PutChanged(page, image, kNeverReleased);
}

void SecondCopy::StartEpoch() {
  const Epoch next = log_->epoch() + 1;
  ApplyToCatalog(replayed_end_, next, [] {});
  log_->Resume(next, replayed_end_);
  unsettled_pages_.clear();
}

void SecondCopy::ContinueEpoch(LogPosition synced) {
  log_->Continue(synced, replayed_end_);
  unsettled_pages_.clear();
}

SecondCopy::WriteUnderWay::WriteUnderWay(SecondCopy& copy) : copy_(copy) {
  const std::lock_guard lock(copy_.mutex_);
  start_ = copy_.writes_under_way_.insert(copy_.log_->end());
}

SecondCopy::WriteUnderWay::~WriteUnderWay() {
  const std::lock_guard lock(copy_.mutex_);
  copy_.writes_under_way_.erase(start_);
}

LogPosition SecondCopy::Written() const {
  const std::lock_guard lock(mutex_);
  return writes_under_way_.empty() ? log_->end() : *writes_under_way_.begin();
}

void SecondCopy::Settle(LogPosition written) {
  const std::lock_guard lock(mutex_);
  settled_ = std::max(settled_, written);
}

void SecondCopy::Flush(const std::function<void()>& made_room) {
  std::unique_lock lock(mutex_);
  const LogPosition end = std::min(log_->synced(), settled_);
  lock.unlock();
  if (end > log_->released()) ApplyToCatalog(end, log_->epoch(), made_room);
}

// The images come from the log, because the cache may already hold newer ones.
void SecondCopy::ApplyToCatalog(LogPosition end, Epoch epoch_after,
                                const std::function<void()>& made_room) {
  LogPosition position = log_->released();
  do {
    CatalogUpdate update;
    while (position < end && update.Size() < kMostUpdateBytes) {
      const std::optional<IntentLog::Entry> entry = log_->Read(position);
      if (!entry) throw Malformed("a record of the intent log is damaged");
      update.Add(entry->record);
      position = entry->end;
    }
    catalog_.Apply(std::move(update), {position < end ? log_->epoch() : epoch_after, position});
    log_->Release(position);
    {
      const std::lock_guard lock(mutex_);
      cache_.Release(position);
    }
    made_room();
  } while (position < end);
}

void SecondCopy::Publish(const LogRecord& record, LogPosition end) {
  const std::lock_guard lock(mutex_);
  if (const auto* pages = std::get_if<PagesRecord>(&record)) {
    index_[pages->segment] = pages->summary;
    cache_.SetAside(index_.size() * kBytesPerIndexEntry);
    PageNumber page = pages->first_page;
    for (const SharedBytes& image : pages->images) {
      cache_.PutChanged({pages->segment, page++}, image, end);
    }
  } else if (const auto* forget = std::get_if<ForgetRecord>(&record)) {
    index_.erase(forget->segment);
    cache_.Forget(forget->segment);
  } else if (const auto* control = std::get_if<ControlRecord>(&record)) {
    control_ = *control;
  }
}

std::optional<SegmentSummary> SecondCopy::Summary(SegmentId segment) const {
  const std::lock_guard lock(mutex_);
  const auto found = index_.find(segment);
  if (found == index_.end()) return std::nullopt;
  return found->second;
}

std::vector<SegmentId> SecondCopy::Segments() const {
  const std::lock_guard lock(mutex_);
  std::vector<SegmentId> segments;
  segments.reserve(index_.size());
  for (const auto& [segment, summary] : index_) segments.push_back(segment);
  return segments;
}

ControlRecord SecondCopy::Control() const {
  const std::lock_guard lock(mutex_);
  return control_;
}

void SecondCopy::KeepWhatWasFound(const PagesRecord& change) {
  if (!change.summary.provenance.IsFound(change.first_page)) return;
  const SegmentSummary before = Summary(change.segment).value_or(SegmentSummary{});
  const PageNumber end = std::min<size_t>(change.first_page + change.images.size(), before.Pages());
  for (PageId page{change.segment, change.first_page}; page.page < end; ++page.page) {
    SharedBytes found = AsFound(page, before);
    if (!found && before.provenance.IsFound(page.page) && !found_.IsFull())
      found = GoodPage(page, before);
    if (found) found_.NoteServerWrite(page, std::move(found), change.summary.crcs.at(page.page));
  }
}

PagesBySegment SecondCopy::Condemned() const {
  const std::lock_guard lock(mutex_);
  PagesBySegment condemned;
  for (const auto& [segment, summary] : index_) {
    if (summary.provenance.condemned.any()) condemned[segment] = summary.provenance.condemned;
  }
  return condemned;
}

SharedBytes SecondCopy::CachedPage(PageId page) {
  const std::lock_guard lock(mutex_);
  return cache_.Find(page);
}

void SecondCopy::CachePage(PageId page, SharedBytes image) {
  const std::lock_guard lock(mutex_);
  cache_.PutUnchanged(page, std::move(image));
}

SharedBytes SecondCopy::GoodPage(PageId page, const SegmentSummary& summary) {
  const SharedBytes cached = CachedPage(page);
  return cached ? cached : StoredPage(page, summary);
}

bool SecondCopy::KeepsIntact(PageId page, const SegmentSummary& summary) {
  {
    const std::lock_guard lock(mutex_);
    if (cache_.IsChanged(page)) return true;
  }
  return StoredPage(page, summary) != nullptr;
}

PageSet SecondCopy::DoubtedPages(SegmentId segment) {
  const SegmentSummary summary = Summary(segment).value_or(SegmentSummary{});
  PageSet doubted;
  for (PageNumber page = 0; page < summary.Pages(); ++page) {
    doubted[page] = !KeepsIntact({segment, page}, summary);
  }
  return doubted;
}

SharedBytes SecondCopy::StoredPage(PageId page, const SegmentSummary& summary) {
  try {
    std::optional<Bytes> stored = catalog_.Page(page);
    if (stored && summary.Matches(page.page, *stored)) {
      stored->resize(PageLength(summary.size, page.page));
      return Share(std::move(*stored));
    }
  } catch (const std::runtime_error& error) {
    spdlog::warn("the copy of a page is unusable: {}", error.what());
  }
  return nullptr;
}

double SecondCopy::Fill() const {
  const LogPosition released = log_->released();
  const auto used = static_cast<double>(log_->end() - released);
  const std::lock_guard lock(mutex_);
  return std::max(used / static_cast<double>(log_->capacity()), cache_.ChangedShare());
}

}  // namespace clogfs
