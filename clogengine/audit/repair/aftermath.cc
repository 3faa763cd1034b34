#include "clogengine/audit/repair/aftermath.h"

namespace clogfs {
namespace {

// About 100 MiB. A block counts as much as this many rows.
constexpr uint64_t kMostRowsFollowed = 12'000'000;
constexpr uint64_t kWeightOfABlock = 12;

struct Expected {
  enum State : uint8_t {
    kLive,
    kOnlyVersion,  // The new one of an update that committed, or the old one of one that aborted.
    kEnded,
    kUnborn,
    kRightlyUnborn  // Its transaction was not misjudged, so nothing is asked of it.
  };

  bool IsLive() const { return state <= kOnlyVersion; }

  Xid by = 0;
  uint16_t item = 0;
  State state = kLive;
};

struct FollowedFile {
  std::map<uint32_t, std::vector<Expected>> blocks;
  uint64_t pruned = 0;
  std::vector<Xid> without_a_version;
  std::vector<Xid> overruled;  // One for each row.

  void NoteGone(const Expected& row) {
    pruned += row.IsLive();
    if (row.state == Expected::kOnlyVersion) without_a_version.push_back(row.by);
  }
};

class RowFollower {
 public:
  RowFollower(Judge& judge, const Misreading& misreading) : judge_(judge), misreading_(misreading) {
    misreading.lost().ForEach([this](Xid xid) {
      if (has_lost_an_abort_) return;
      const Claim claim = wal_.Of(Slru::kXact, xid);
      has_lost_an_abort_ = claim.IsFinal() && claim.Value() != kCommittedValue;
    });
  }

  Aftermath Run() {
    ClusterEvidence& evidence = judge_.evidence();
    found_.is_complete &=
        evidence.RereadWal(evidence.chain().start, std::bind_front(&RowFollower::Take, this));
    found_.is_complete &= wal_.Covering(Slru::kXact, misreading_.oldest()).has_value();
    for (const auto* tables : {&evidence.tables().all(), &evidence.tables().empty_ones()}) {
      for (const Table& table : *tables) Compare(table);
    }
    return std::move(found_);
  }

 private:
  void Take(const WalRecord& record) {
    if (const std::optional<TransactionEnd> end = DecodeTransactionEnd(record, version_)) {
      ForEachXid(record, *end, [&](Xid xid) {
        if (!misreading_.lost().Contains(xid)) return;
        found_.last_sound = {record.end, end->xid, end->commit_time.main};
        found_.has_made_rows = found_.has_ended_rows = false;
      });
    } else if (const std::optional<FileChange> cut = DecodeFileTruncation(record)) {
      Forget(*cut, record.xid);
    } else if (const std::optional<RowChange> change = DecodeRowChange(record, version_)) {
      found_.has_made_rows |= !change->new_items.empty();
      found_.has_ended_rows |= change->ended.item != 0;
      if (follows_rows_) Follow(*change, record.xid);
    }
    found_.has_ended_rows |= RemovesRows(record);
  }

  // TRUNCATE keeps the file of a table that its own transaction has made.
  void Forget(const FileChange& file, Xid by) {
    const auto followed = files_.find({file.database, file.file});
    if (by == 0 || followed == files_.end()) return;
    for (auto& [block, rows] : followed->second.blocks)
      std::erase_if(rows, [&](const Expected& one) { return !Precedes(one.by, by); });
  }

  void Follow(const RowChange& change, Xid xid) {
    const Claim claim = wal_.Of(Slru::kXact, xid);
    const bool committed = claim.Value() == kCommittedValue;
    const bool is_followed = claim.IsFinal() && misreading_.lost().Contains(xid);
    // A subtransaction that aborted may have ended the row of another, which was never live.
    const bool is_noted = has_lost_an_abort_ && claim.IsFinal() && !committed;
    if (!is_followed && !is_noted && !files_.contains({change.database, change.file})) return;
    FollowedFile& file = files_[{change.database, change.file}];
    if (change.ended.item != 0) {
      const std::optional<Expected> was = TakeOut(file, change.ended.block, change.ended.item);
      const bool was_dead =
          was && !was->IsLive() && was->state != Expected::kRightlyUnborn && was->by != xid;
      if (committed && was_dead) {
        file.overruled.push_back(was->by);
      } else if (was && !committed) {
        Expect(file, change.ended.block, *was);
      } else if (is_followed) {
        Expect(file, change.ended.block,
               {xid, change.ended.item,
                committed                  ? Expected::kEnded
                : change.new_items.empty() ? Expected::kLive
                                           : Expected::kOnlyVersion});
      }
    }
    for (const uint16_t item : change.new_items) {
      const std::optional<Expected> was = TakeOut(file, change.new_block, item);
      if (was) file.NoteGone(*was);
      if (is_followed)
        Expect(file, change.new_block,
               {xid, item,
                !committed               ? Expected::kUnborn
                : change.ended.item == 0 ? Expected::kLive
                                         : Expected::kOnlyVersion});
      if (!is_followed && is_noted)
        Expect(file, change.new_block, {xid, item, Expected::kRightlyUnborn});
    }
  }

  void Expect(FollowedFile& file, uint32_t block, Expected row) {
    if (weight_ > kMostRowsFollowed) {
      found_.is_complete = false;
      return;
    }
    const auto [rows, is_new] = file.blocks.try_emplace(block);
    weight_ += 1 + (is_new ? kWeightOfABlock : 0);
    rows->second.insert(std::ranges::lower_bound(rows->second, row.item, {}, &Expected::item), row);
  }

  std::optional<Expected> TakeOut(FollowedFile& file, uint32_t block, uint16_t item) {
    const auto rows = file.blocks.find(block);
    if (rows == file.blocks.end()) return std::nullopt;
    const auto at = std::ranges::lower_bound(rows->second, item, {}, &Expected::item);
    if (at == rows->second.end() || at->item != item) return std::nullopt;
    const Expected was = *at;
    rows->second.erase(at);
    --weight_;
    return was;
  }

  bool IsRevived(const HeapRow& row, const Expected& expected) const {
    if (expected.state == Expected::kUnborn) return row.xmin != 0 && !row.Inserter();
    const Xid ender = row.Multixact() ? judge_.needs().Of(row.xmax).updater : row.xmax;
    return expected.state == Expected::kEnded && ender != expected.by &&
           !row.InsertIsKnownToHaveFailed();
  }

  // PostgreSQL itself is asked about long values.
  void Compare(const Table& table) {
    const auto followed = files_.find({table.id.database, table.id.file});
    if (followed == files_.end() || !table.IsListed() || table.name.toast_of) return;
    FollowedFile& file = followed->second;
    const Tables& tables = judge_.evidence().tables();
    for (const auto& [block, rows] : file.blocks) {
      if (std::ranges::count(rows, Expected::kRightlyUnborn, &Expected::state) == std::ssize(rows))
        continue;
      if (tables.AwaitsReplay(table, block)) {
        found_.is_complete = false;
        continue;
      }
      const Bytes page = tables.files().ReadPage(table.file, block);
      for (const Expected& one : rows) {
        const std::optional<HeapRow> row = HeapPage(page).Row(one.item);
        if (!row) file.NoteGone(one);
        if (row && IsRevived(*row, one)) file.overruled.push_back(one.by);
      }
    }
    found_.forked.insert(file.overruled.begin(), file.overruled.end());
    found_.without_a_version.insert(file.without_a_version.begin(), file.without_a_version.end());
    if (file.pruned + file.overruled.size() > 0)
      found_.tables.push_back({table, file.pruned, file.overruled.size()});
  }

  Judge& judge_;
  const Misreading& misreading_;
  const WalEvidence& wal_ = judge_.evidence().wal();
  const PostgresVersion version_ = judge_.view().data.version;
  // The files of any other lag the WAL, or run ahead of it, in ways that it does not tell.
  const bool follows_rows_ = !judge_.view().server_runs && !judge_.bounds().start.may_stop_early &&
                             judge_.verdicts().coverage.HasAllRows();

  bool has_lost_an_abort_ = false;
  std::map<std::pair<uint32_t, uint32_t>, FollowedFile> files_;  // By database and file.
  uint64_t weight_ = 0;
  Aftermath found_{.is_complete = follows_rows_};
};

}  // namespace

Aftermath FindAftermath(Judge& judge, const Misreading& misreading) {
  return misreading.lost().Empty() ? Aftermath() : RowFollower(judge, misreading).Run();
}

}  // namespace clogfs
