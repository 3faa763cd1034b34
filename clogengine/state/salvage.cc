#include "clogengine/state/salvage.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace clogfs {
namespace {

using Entries = std::map<LogPosition, IntentLog::Entry>;

class EmptyStore final : public Store {
 public:
  using Visit = std::function<void(ByteView, ByteView)>;
  std::optional<Bytes> Get(ByteView /*key*/) override { return std::nullopt; }
  void Scan(ByteView /*prefix*/, const Visit& /*visit*/) override {}
  bool Salvage(ByteView /*prefix*/, const Visit& /*visit*/) override { return false; }
  void Write(const StoreBatch& /*batch*/) override { throw Malformed("there is no copy"); }
  void SetPaused(bool /*paused*/) override {}
};

// Empty if that part is lost.
template <typename Read>
auto IfReadable(const Read& read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const std::runtime_error& error) {
    spdlog::debug("salvaging the state: {}", error.what());
    return std::nullopt;
  }
}

// From where the log runs without a break to its end. Past every position if its end is lost.
LogPosition CurrentFrom(const Entries& entries, std::optional<CatalogHead> head,
                        LogPosition synced) {
  constexpr LogPosition kNowhere = ~LogPosition{0};
  // After a power cut `synced` may be old, so it cannot vouch for a log that is gone.
  if (entries.empty()) return kNowhere;
  LogPosition end = entries.rbegin()->second.end;
  if (end < std::max(synced, head.value_or(CatalogHead{}).applied)) return kNowhere;
  for (auto entry = entries.rbegin(); entry != entries.rend() && entry->second.end == end;
       ++entry) {
    end = entry->first;
  }
  return end;
}

void Apply(const LogRecord& record, bool current, Remains& remains) {
  if (const auto* pages = std::get_if<PagesRecord>(&record)) {
    remains.index[pages->segment] = pages->summary;
    if (current) remains.may_be_old.erase(pages->segment);
    if (!current) remains.may_be_old.insert(pages->segment);
  } else if (const auto* forget = std::get_if<ForgetRecord>(&record)) {
    remains.index.erase(forget->segment);
  } else if (const auto* control = std::get_if<ControlRecord>(&record)) {
    remains.control = *control;
    remains.control_may_be_old = !current;
  }
}

// What the catalog has, for the log's older records to give way to.
struct CatalogRows {
  bool has_control = false;
  bool has_every_summary = false;
  std::set<SegmentId> summaries;

  bool Supersede(const LogRecord& record) const {
    if (const auto* pages = std::get_if<PagesRecord>(&record)) {
      return has_every_summary || summaries.contains(pages->segment);
    }
    const auto* forget = std::get_if<ForgetRecord>(&record);
    return forget != nullptr ? summaries.contains(forget->segment) : has_control;
  }
};

CatalogRows TakeCatalog(bool current, Remains& remains) {
  const Catalog& catalog = remains.catalog;
  CatalogRows rows;
  rows.has_every_summary =
      IfReadable([&] { return catalog.SalvageSummaries(remains.index); }).value_or(false);
  for (const auto& [segment, summary] : remains.index) rows.summaries.insert(segment);
  if (!rows.has_every_summary) {
    remains.index.merge(
        IfReadable([&] { return catalog.SummariesFromPages(); }).value_or(SegmentIndex()));
  }
  for (const auto& [segment, summary] : remains.index) {
    if (!current) remains.may_be_old.insert(segment);
  }
  remains.control = IfReadable([&] { return catalog.Control(); }).value_or(ControlRecord{});
  rows.has_control = !remains.control.images.empty();
  remains.control_may_be_old = !current || !rows.has_control;
  return rows;
}

// However old its record, an image that has the checksum is the page.
void TakeImages(const Entries& entries, Remains& remains) {
  for (const auto& [start, entry] : entries) {
    const auto* pages = std::get_if<PagesRecord>(&entry.record);
    const auto summary =
        pages != nullptr ? remains.index.find(pages->segment) : remains.index.end();
    if (summary == remains.index.end()) continue;
    PageNumber page = pages->first_page;
    for (const SharedBytes& image : pages->images) {
      if (image->size() == PageLength(summary->second.size, page) &&
          summary->second.Matches(page, *image)) {
        remains.images[{pages->segment, page}] = image;
      }
      ++page;
    }
  }
}

}  // namespace

Remains GatherRemains(const std::function<std::unique_ptr<Store>(StoreAccess)>& open_catalog,
                      File* log, LogPosition synced) {
  auto store = IfReadable([&] { return open_catalog(StoreAccess::kRead); });
  const bool opened = store.has_value();
  if (!opened) store = IfReadable([&] { return open_catalog(StoreAccess::kSalvage); });
  Remains remains{Catalog(store ? std::move(*store) : std::make_unique<EmptyStore>())};

  // Without its head, any record in the log may be later than the catalog's rows.
  const std::optional<CatalogHead> head =
      opened ? IfReadable([&] { return remains.catalog.Head(); }) : std::nullopt;
  const CatalogHead start = head.value_or(CatalogHead{});
  const auto read_log = [&] { return IntentLog::Salvage(*log, start.epoch, start.applied); };
  const Entries entries = log != nullptr ? IfReadable(read_log).value_or(Entries()) : Entries();
  const LogPosition current_from = CurrentFrom(entries, head, synced);

  const CatalogRows rows = TakeCatalog(current_from <= start.applied, remains);
  for (const auto& [position, entry] : entries) {
    if (position < start.applied && rows.Supersede(entry.record)) continue;
    Apply(entry.record, position >= current_from, remains);
  }
  TakeImages(entries, remains);
  return remains;
}

bool BelongTo(const Remains& remains, ByteView control_image, PostgresVersion version) {
  const std::vector<Bytes>& images = remains.control.images;
  if (std::ranges::find(images, control_image) != images.end()) return true;
  // The record of the present one may be lost, but then nothing that survives is current.
  if (images.empty() || !remains.control_may_be_old) return false;
  const bool any_current = std::ranges::any_of(
      remains.index, [&](const auto& entry) { return !remains.may_be_old.contains(entry.first); });
  const std::optional<ControlFile> then = ParseControlFile(images.front(), version);
  const std::optional<ControlFile> now = ParseControlFile(control_image, version);
  // Within so few XIDs, no segment's name has come round again.
  constexpr uint64_t kMostXidsSince = uint64_t{1} << 28;
  return !any_current && then && now && then->system_id == now->system_id &&
         then->timeline == now->timeline && then->checkpoint <= now->checkpoint &&
         now->FullNextXid() - then->FullNextXid() < kMostXidsSince;
}

}  // namespace clogfs
