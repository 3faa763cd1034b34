#include "clogengine/audit/evidence/census.h"

#include "clogengine/audit/evidence/row_evidence.h"
#include "clogengine/base/encoding.h"
#include "clogengine/base/numbers.h"
#include "clogengine/pg/heap/page_checksum.h"

namespace clogfs {
namespace {

// A row that is further ahead of the SLRUs than this is damaged itself.
constexpr int32_t kFurthestRow = 100'000'000;

struct LastEntryFound {
  WideEntry entry = 0;
  EntryValue value;
};

// Of the run of segments that holds `near`, or else of the one that comes before it.
std::optional<LastEntryFound> LastEntryOf(const ClusterView& view, Slru slru, WideEntry near) {
  const std::vector<SegmentNumber> numbers = view.survey->List(slru).segments;
  if (numbers.empty()) return std::nullopt;
  const auto step = [&](size_t place, size_t by) { return (place + by) % numbers.size(); };
  const auto follows = [&](size_t place) {
    const WideEntry next = EntriesOf({slru, numbers[place]}).last + 1;
    return PageHolding(slru, next).segment.number == numbers[step(place, 1)];
  };
  size_t place = step(
      std::ranges::upper_bound(numbers, PageHolding(slru, near).segment.number) - numbers.begin(),
      numbers.size() - 1);
  for (size_t left = numbers.size(); left > 1 && follows(place); --left) place = step(place, 1);
  for (size_t left = numbers.size(); left > 0; --left, place = step(place, numbers.size() - 1)) {
    const SegmentId segment{slru, numbers[place]};
    const Bytes content = view.survey->Read(segment, 0, kSegmentBytes);
    // No server stops just at the end of a segment whose last page has only commits. dd does.
    const bool is_whole = content.size() == kSegmentBytes && left == numbers.size();
    if (MadeUpPages(segment, content, is_whole ? std::optional(near) : std::nullopt).any())
      continue;
    const uint32_t pages = PagesIn(content.find_last_not_of('\0') + 1);
    for (uint32_t index = pages * EntriesPerPage(slru); index-- > 0;) {
      const EntryValue value = GetEntry(slru, content, index);
      if (!value.Empty()) return LastEntryFound{EntriesOf(segment).first + index, value};
    }
  }
  return std::nullopt;
}

struct MultixactsInFiles {
  Entry next = 0;
  WideEntry next_member = 0;
  bool has_next_offset = false;  // Newer releases write it ahead.
};

std::optional<MultixactsInFiles> FindMultixacts(const ClusterView& view) {
  const Slru members = MembersSlru(view.data.version);
  const auto offset =
      LastEntryOf(view, OffsetsSlru(view.data.version), view.control.next_multixact);
  const auto member = offset ? LastEntryOf(view, members, offset->value.main) : std::nullopt;
  if (!member) return std::nullopt;
  const bool is_ahead = Follows(members, offset->value.main, member->entry);
  return MultixactsInFiles{
      is_ahead ? static_cast<Entry>(offset->entry) : MultixactAfter(offset->entry),
      is_ahead ? offset->value.main : Wrapped(members, member->entry + 1), is_ahead};
}

class CensusTaker {
 public:
  CensusTaker(const ClusterView& view, const Budget& budget) : view_(view), budget_(budget) {}

  Census Take() {
    // Where pg_resetwal has guessed, the truth may lie anywhere on the circle.
    const bool is_a_guess = control_.next_xid == kFirstNormalXid && control_.next_xid_epoch == 0;
    const auto last = LastEntryOf(view_, Slru::kXact, control_.next_xid);
    if (last && (is_a_guess || !Precedes(last->entry, control_.next_xid)))
      right_.next_xid = last->entry + 1;
    if (multixacts_ && (is_a_guess || Follows(multixacts_->next, control_.next_multixact)))
      TakeMultixactsOfTheFiles();
    by_files_ = right_;
    census_.first_open = is_a_guess                        ? right_.next_xid
                         : control_.oldest_active_xid != 0 ? control_.oldest_active_xid
                                                           : control_.next_xid;

    ListFolder("global");
    ListParent("base");
    for (const DirectoryEntry& link : List("pg_tblspc")) {
      const std::string tablespace = "pg_tblspc/" + link.name;
      for (const DirectoryEntry& folder : List(tablespace)) {
        if (folder.name.starts_with("PG_" + view_.data.version.Name() + "_"))
          ListParent(tablespace + "/" + folder.name);
      }
    }
    // If time is short, these are the likeliest to be ahead of the counters.
    std::ranges::sort(files_, std::greater(), &RelationFile::modified);
    for (const RelationFile& one : files_) ReadFile(one.path, one.relation, one.is_logged);
    if (needs_the_last_multixact_ && !multixacts_->has_next_offset && right_ == by_files_)
      TakeMultixactsOfTheFiles();
    right_.next_xid = std::max(right_.next_xid, kFirstNormalXid);
    census_.has_checksums = with_checksums_ > without_checksums_;
    return census_;
  }

 private:
  struct RelationFile {
    std::string path;
    std::string relation;
    bool is_logged = true;
    time_t modified = 0;
  };

  void TakeMultixactsOfTheFiles() {
    right_.next_multixact = multixacts_->next;
    right_.next_member = multixacts_->next_member;
  }

  std::vector<DirectoryEntry> List(const std::string& folder) try {
    return view_.folder->List(folder + "/.");
  } catch (const std::system_error&) {
    census_.is_complete = false;
    return {};
  }

  void ListParent(const std::string& parent) {
    for (const DirectoryEntry& database : List(parent)) {
      if (ParseNumber<uint32_t>(database.name)) ListFolder(parent + "/" + database.name);
    }
  }

  void ListFolder(const std::string& folder) {
    const std::vector<DirectoryEntry> files = List(folder);
    std::set<std::string> unlogged;
    for (const DirectoryEntry& file : files) {
      if (file.name.ends_with("_init")) unlogged.insert(file.name.substr(0, file.name.find('_')));
    }
    for (const DirectoryEntry& file : files) {
      const std::string stem = file.name.substr(0, file.name.find_first_of("._"));
      if (!ParseNumber<uint32_t>(stem)) continue;
      const std::string path = folder + "/" + file.name;
      files_.push_back({path, folder + "/" + stem, !unlogged.contains(stem),
                        view_.folder->Stat(path).value_or(FileStatus{}).st_mtim.tv_sec});
    }
  }

  // The LSNs of an unlogged index are made up.
  void ReadFile(const std::string& path, const std::string& relation, bool is_logged) try {
    if (budget_.IsSpent()) {
      census_.is_complete = false;
      return;
    }
    const std::unique_ptr<File> file = view_.folder->Open(path, Access::kRead);
    for (uint64_t offset = 0; !budget_.IsSpent(); offset += kSegmentBytes) {
      const Bytes pages = file->Read(offset, kSegmentBytes);
      budget_.Show("tables", bytes_read_ += pages.size());
      for (PageNumber number = 0; number < pages.size() / kPageBytes; ++number) {
        const ByteView page = PageOf(pages, number);
        const PageKind kind = KindOfPage(page);
        if (kind == PageKind::kNew || kind == PageKind::kDamaged) continue;
        if (offset == 0 && number == 0 && path == relation) {
          const bool verifies = GetAt<uint16_t>(page, kPageChecksumAt) == PageChecksum(page, 0);
          ++(verifies ? with_checksums_ : without_checksums_);
        }
        if (is_logged) census_.highest_lsn = std::max(census_.highest_lsn, ChangedAt(page));
        if (is_logged && ChangedAt(page) > control_.redo) census_.changed.insert(relation);
        HeapPage(page).ForEachRow([this](const HeapRow& row) { TakeRow(row); });
      }
      if (pages.size() < kSegmentBytes) return;
    }
    census_.is_complete = false;
  } catch (const std::system_error&) {
    census_.is_complete = false;
  }

  void TakeHint(const std::optional<Mention>& mention) {
    if (!mention || mention->hint != Hint::kCommitted) return;
    const int32_t place = Distance(census_.first_open, mention->entry);
    if (place < 0 || place >= kFurthestRow) return;
    std::vector<bool>& hinted = census_.hinted_committed;
    hinted.resize(std::max<size_t>(hinted.size(), place + 1));
    hinted[place] = true;
  }

  void TakeRow(const HeapRow& row) {
    TakeHint(row.Inserter());
    TakeHint(row.Deleter());
    const auto pass = [](Entry& next, Entry by_files, Entry used) {
      if (!Precedes(used, next) && Distance(by_files, used) < kFurthestRow) next = used + 1;
    };
    if (row.Inserter()) pass(right_.next_xid, by_files_.next_xid, row.xmin);
    if (!row.Multixact()) {
      if (row.xmax >= kFirstNormalXid) pass(right_.next_xid, by_files_.next_xid, row.xmax);
      return;
    }
    pass(right_.next_multixact, by_files_.next_multixact, row.xmax);
    const std::optional<Mention> updating = row.UpdatingMultixact();
    needs_the_last_multixact_ |= updating && updating->hint == Hint::kNone && multixacts_ &&
                                 MultixactAfter(row.xmax) == multixacts_->next;
  }

  const ClusterView& view_;
  const ControlFile& control_ = view_.control;
  const Budget& budget_;
  const std::optional<MultixactsInFiles> multixacts_ = FindMultixacts(view_);

  std::vector<RelationFile> files_;
  Census census_{NextEntries::Of(control_)};
  NextEntries& right_ = census_.right;
  NextEntries by_files_;
  bool needs_the_last_multixact_ = false;
  uint64_t with_checksums_ = 0;
  uint64_t without_checksums_ = 0;
  uint64_t bytes_read_ = 0;
};

}  // namespace

Census TakeCensus(const ClusterView& view, const Budget& budget) {
  return CensusTaker(view, budget).Take();
}

// A page of one byte throughout is what dd makes, and tells nothing.
bool HasOutcomesAhead(const ClusterView& view) {
  const Xid next = view.control.next_xid;
  const auto [segment, number] = PageHolding(Slru::kXact, next);
  const Bytes page = view.survey->Read(segment, number * kPageBytes, kPageBytes);
  for (uint32_t index = next % EntriesPerPage(Slru::kXact); index < 4 * page.size(); ++index) {
    if (!GetEntry(Slru::kXact, page, index).Empty()) return !IsOneByteRepeated(page);
  }
  return false;
}

bool HasSkippedMultixacts(const ClusterView& view) {
  const std::optional<MultixactsInFiles> found = FindMultixacts(view);
  return found && !found->has_next_offset && Precedes(found->next, view.control.next_multixact);
}

}  // namespace clogfs
