#include "clogengine/audit/evidence/own_copies.h"

#include <utility>

#include "clogengine/audit/cluster/native_survey.h"
#include "clogengine/pg/page_order.h"
#include "clogengine/rules/diagnosis.h"
#include "clogengine/state/state_folder.h"
#include "clogengine/state/trash.h"

namespace clogfs {
namespace {

// Whether what was recorded later is this very content, cut short or with pages zeroed, and not the
// name's next turn. That would begin as a shorter file.
bool IsSameFile(ByteView trashed, const SegmentSummary& later) {
  const std::vector<PageNumber> differing = Numbers(DamagedPages(later, trashed));
  return std::ranges::all_of(differing, [&](PageNumber page) {
    return trashed.size() <= later.size && later.IsBlank(page);
  });
}

// A copy may be of what was damaged before it was recorded, and is then worth looking past.
enum class Worth { kNone, kMidCommit, kSound };

Worth WorthOf(PageId page, ByteView image) {
  if (IsBlank(image) || !IsPossible(page, image)) return Worth::kNone;
  return HasManySubCommitted(page, image) ? Worth::kMidCommit : Worth::kSound;
}

}  // namespace

// A catalog, and the segments that went to the trash while it was the state's.
struct OwnCopies::Generation {
  std::string path;
  std::multimap<SegmentId, TrashEntry> trashed;  // Newest first.
  bool opened = false;
  std::optional<bool> disowned;        // A restore has discarded its checkpoint.
  std::optional<ControlFile> control;  // Empty if the catalog cannot be read.
  SegmentIndex index;
  std::function<std::optional<Bytes>(PageId)> read;
  std::function<bool(SegmentId)> may_be_old;

  // A second image is one that the gate was about to write. The pages are as new as that, though it
  // may never have reached pg_control.
  void Date(const ControlRecord& record, const ClusterView& view) {
    for (const Bytes& image : record.images) {
      const std::optional<ControlFile> parsed = ParseControlFile(image, view.data.version);
      if (!control || (parsed && parsed->checkpoint <= view.control.checkpoint)) control = parsed;
    }
  }

  void Use(const std::shared_ptr<SecondCopy>& copy, const ClusterView& view) {
    opened = true;
    Date(copy->Control(), view);
    may_be_old = [copy](SegmentId segment) { return copy->MayBeOld(segment); };
    for (const SegmentId segment : copy->Segments()) index[segment] = *copy->Summary(segment);
    read = [copy](PageId page) -> std::optional<Bytes> {
      const SharedBytes image = copy->GoodPage(page, copy->Summary(page.segment).value());
      return image ? std::optional(*image) : std::nullopt;
    };
  }

  // Null unless the whole page is recorded.
  const SegmentSummary* Recording(PageId page) const {
    const auto found = index.find(page.segment);
    if (found == index.end()) return nullptr;
    return PageLength(found->second.size, page.page) == kPageBytes ? &found->second : nullptr;
  }

  // A page that the server filled with commits is no sign of that.
  bool IsMadeUp(PageId page) const {
    const SegmentSummary* summary = Recording(page);
    if (summary == nullptr || page.segment.slru != Slru::kXact || !control ||
        !WasFoundFullOfCommits(*summary, page.page)) {
      return false;
    }
    Bytes content;
    for (PageNumber number = 0; number < summary->Pages(); ++number) {
      content.append(kPageBytes, WasFoundFullOfCommits(*summary, number) ? kFourCommitsByte : '\0');
    }
    return MadeUpPages(page.segment, content, control->next_xid)[page.page];
  }

  std::optional<Bytes> GoodPage(PageId page) const {
    try {
      if (IsMadeUp(page)) return std::nullopt;
      std::optional<Bytes> image = Recording(page) ? read(page) : std::nullopt;
      return image && Recording(page)->Matches(page.page, *image) ? image : std::nullopt;
    } catch (const std::runtime_error&) {
      return std::nullopt;
    }
  }
};

Freshness FreshnessOf(PageId page, const ControlFile& then, const ControlFile& now,
                      WalLocation last_reset) {
  const uint64_t xids_since = now.FullNextXid() - then.FullNextXid();  // Huge if it went back.
  if (then.system_id != now.system_id || then.checkpoint > now.checkpoint || xids_since > ~Xid{0}) {
    return Freshness::kUnusable;
  }
  const Slru slru = page.segment.slru;
  const WideEntry next = NextEntry(then, slru);
  const uint64_t handed_out = Steps(slru, next, NextEntry(now, slru));
  const EntryRange entries = EntriesOn(page);
  if (Steps(slru, next, entries.first) < handed_out) return Freshness::kUnusable;
  // Multixacts have no epoch. But each member takes 8 bytes of WAL, and each multixact over 32.
  const uint64_t wal_of_a_turn = uint64_t{IsMembers(slru) ? 8U : 32U} << 32;
  if (!HoldsXids(slru) && slru != Slru::kWideMembers &&
      (now.checkpoint - then.checkpoint >= wal_of_a_turn || last_reset > then.checkpoint)) {
    return Freshness::kStale;
  }
  const bool was_open = entries.first < next && next <= entries.last;
  return was_open && handed_out > 0 ? Freshness::kStale : Freshness::kUnproven;
}

OwnCopies::OwnCopies(const ClusterView& view, const Bounds& bounds, WalWalker& wal)
    : view_(view), bounds_(bounds), wal_(wal) {
  const StoredCopy stored = OpenStoredCopy(view);
  certain_ = stored.copy && view.survey->WhyUnverified().empty();
  const std::unique_ptr<Directory> global = view.folder->OpenDirectory("global/.");
  generations_.push_back({"global/" + LocateOrNew(*global, StatePart::kCatalog)});
  if (stored.copy) generations_.back().Use(stored.copy, view);
  for (TrashEntry entry : ListTrash(*global, view.data.version)) {
    entry.path = "global/" + entry.path;
    if (entry.kind == TrashEntry::Kind::kCatalog) generations_.push_back({entry.path});
    if (entry.segment) generations_.back().trashed.emplace(*entry.segment, entry);
  }
}

OwnCopies::~OwnCopies() = default;

void OwnCopies::Open(Generation& generation) try {
  if (std::exchange(generation.opened, true)) return;
  const auto catalog =
      std::make_shared<Catalog>(view_.open_store(generation.path, StoreAccess::kRead));
  generation.index = catalog->Segments();
  generation.read = [catalog](PageId page) { return catalog->Page(page); };
  generation.Date(catalog->Control(), view_);
} catch (const std::runtime_error&) {
  generation.index.clear();
}

// A commit that came after the source's last checkpoint may be of a future that a restore
// discarded.
bool OwnCopies::ShowsUse(PageId page, bool is_present) {
  const Slru slru = page.segment.slru;
  if (bounds_.is_backup || (slru == Slru::kCommitTs && bounds_.was_in_recovery)) return false;
  const std::optional<CopiedPage> copy = Find(page, false);
  if (!copy || !is_present) return copy.has_value();
  const std::optional<ControlFile>& then = copy->saved_under;
  if (!then || then->timeline != view_.control.timeline) return false;
  return std::ranges::any_of(Differences(page, copy->image, {}), [&](const Difference& place) {
    return slru != Slru::kXact ||
           (place.one == Difference::Value::kCommitted && HadEnded(*then, slru, place.entry));
  });
}

std::optional<CopiedPage> OwnCopies::Find(PageId page, bool truncated) {
  std::optional<CopiedPage> best;
  if (certain_ && generations_.front().Recording(page) && !IsCondemned(page) &&
      !generations_.front().may_be_old(page.segment)) {
    best = FindCertain(page);
    // What the server was seen to write is right, even in the middle of a commit.
    if (!best || (WorthOf(page, best->image) != Worth::kNone &&
                  view_.control.state != ClusterState::kShutDown))
      return best;
  }
  for (Generation& generation : generations_) {
    if (best && WorthOf(page, best->image) == Worth::kSound) break;
    std::optional<CopiedPage> offer = FindIn(generation, page, truncated);
    if (offer && (!best || WorthOf(page, offer->image) > WorthOf(page, best->image))) {
      best = std::move(offer);
    }
  }
  return best;
}

std::optional<CopiedPage> OwnCopies::FindFuller(PageId page, ByteView native) {
  const Slru slru = page.segment.slru;
  for (Generation& generation : generations_) {
    std::optional<CopiedPage> offer = FindIn(generation, page, false);
    if (!offer || !KnowsMore(slru, native, offer->image)) continue;
    // A transaction may have committed on one timeline, and have been cut off on the next.
    const bool same_timeline =
        generation.control && generation.control->timeline == view_.control.timeline;
    offer->conflicts = !same_timeline || !CouldFollow(slru, native, offer->image);
    return offer;
  }
  return std::nullopt;
}

bool OwnCopies::IsCondemned(PageId page) {
  const auto [known, is_new] = condemned_.try_emplace(page.segment);
  if (is_new) known->second = view_.survey->InspectOne(page.segment).condemned;
  return known->second[page.page];
}

// With the checksum known, any bytes that have it will do, and no others.
std::optional<CopiedPage> OwnCopies::FindCertain(PageId page) {
  const SegmentSummary& summary = *generations_.front().Recording(page);
  for (Generation& generation : generations_) {
    Open(generation);
    std::optional<Bytes> image = generation.GoodPage(page);
    if (image && summary.Matches(page.page, *image)) {
      return CopiedPage{generation.path, Freshness::kCertain, *image};
    }
    for (auto [at, end] = generation.trashed.equal_range(page.segment); at != end; ++at) {
      image = ReadIfPossible(*view_.folder, at->second.path, page.page * kPageBytes, kPageBytes);
      if (summary.Matches(page.page, *image)) {
        return CopiedPage{at->second.path, Freshness::kCertain, *image};
      }
    }
  }
  return std::nullopt;
}

std::optional<CopiedPage> OwnCopies::FindIn(Generation& generation, PageId page, bool truncated) {
  Open(generation);
  // The newest remains of a truncated segment can only be those of its latest turn.
  const Freshness undated = truncated ? Freshness::kUnproven : Freshness::kUnusable;
  const Freshness freshness =
      generation.control ? FreshnessOf(page, *generation.control, view_.control,
                                       bounds_.last_reset.value_or(ControlFile{}).checkpoint)
                         : undated;
  if (!generation.disowned)
    generation.disowned = generation.control && wal_.Disowns(*generation.control);
  if (freshness == Freshness::kUnusable || *generation.disowned) return std::nullopt;
  const auto contradicts = [&, &index = generations_.front().index](ByteView image) {
    const auto now = index.find(page.segment);
    return now != index.end() && page.page < now->second.Pages() &&
           !now->second.Matches(page.page, image);
  };
  const auto copied_from = [&](const std::string& path, const Bytes& image) {
    return CopiedPage{path, freshness, image, false, generation.control, contradicts(image)};
  };
  std::optional<CopiedPage> recorded;
  const std::optional<Bytes> copied = generation.GoodPage(page);
  if (copied && IsPossible(page, *copied) &&
      !(&generation == generations_.data() && IsCondemned(page))) {
    recorded = copied_from(generation.path, *copied);
    if (WorthOf(page, *copied) != Worth::kNone) return recorded;
  }

  // Displaced bytes were damaged. And an entry older than the newest may be of an earlier turn.
  const auto [first, end] = generation.trashed.equal_range(page.segment);
  const auto removed = std::find_if(
      first, end, [](const auto& at) { return at.second.kind == TrashEntry::Kind::kRemoved; });
  if (removed == end) return recorded;
  const std::string& path = removed->second.path;
  const Bytes content = ReadIfPossible(*view_.folder, path, 0, kSegmentBytes);
  const Bytes image(PageOf(content, page.page));
  const auto later = generation.index.find(page.segment);
  const bool usable = IsPossible(page, image) &&
                      (later == generation.index.end() || IsSameFile(content, later->second));
  return usable ? copied_from(path, image) : recorded;
}

}  // namespace clogfs
