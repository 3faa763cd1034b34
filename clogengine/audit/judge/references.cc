#include "clogengine/audit/judge/references.h"

#include <fmt/format.h>

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/audit/horizons.h"
#include "clogengine/audit/wal_scan.h"
#include "clogengine/base/encoding.h"
#include "clogengine/pg/wal/recent_wal.h"

namespace clogfs {
namespace {

constexpr uint32_t kParentsPerSegment = kSegmentBytes / sizeof(Xid);
constexpr size_t kMostTablesNamed = 16;
// The queue can take gigabytes. Its oldest entries are the ones that matter.
constexpr size_t kMostQueueFilesRead = 64;

constexpr const char* kSubtransCause =
    "pg_subtrans holds the parents of running subtransactions, and no outcome. Nothing is lost, "
    "and no backup is needed: restart the server, which makes it afresh.";
constexpr const char* kTwoPhaseCause =
    "That transaction ended long ago, and its file was left behind or restored by mistake. The "
    "server cannot start with it. Move it out of the data directory.";

std::string SubtransFile(Xid xid) {
  return fmt::format("pg_subtrans/{:04X}", xid / kParentsPerSegment);
}

uint64_t SizeIfAny(Directory& data, const std::string& path) {
  try {
    return data.SizeOf(path).value_or(0);
  } catch (const std::system_error&) {
    return 0;
  }
}

// The first file of the queue that names each XID. Its newest pages are only in memory.
std::map<Xid, std::string> NotifyingXids(Directory& data) {
  constexpr size_t kHeaderBytes = 16;  // The length, the database, the XID and a PID.
  std::vector<DirectoryEntry> files = ListIfPossible(data, "pg_notify");
  std::ranges::sort(files, {}, &DirectoryEntry::name);
  files.resize(std::min(files.size(), kMostQueueFilesRead));
  std::map<Xid, std::string> xids;
  for (const DirectoryEntry& file : files) {
    const std::string path = "pg_notify/" + file.name;
    const Bytes content = ReadIfPossible(data, path, 0, kSegmentBytes);
    for (PageNumber number = 0; number < PagesIn(content.size()); ++number) {
      for (ByteView rest = PageOf(content, number); rest.size() >= kHeaderBytes;) {
        const auto length = GetAt<uint32_t>(rest, 0);
        if (length < kHeaderBytes || length > rest.size()) break;
        // An entry with no database only fills the page.
        if (GetAt<uint32_t>(rest, 4) != 0) xids.emplace(GetAt<Xid>(rest, 8), path);
        rest.remove_prefix(length);
      }
    }
  }
  return xids;
}

class ReferenceSearch {
 public:
  explicit ReferenceSearch(const ClusterView& view) : view_(view), data_(*view.folder) {}

  std::vector<Finding> Run() {
    databases_ = DatabaseHorizons(data_, view_.data.version, view_.control);
    if (IsUnrecoveredBackup(view_)) return {};
    LookAtPrepared();
    LookAtHorizons();
    LookAtSlots();
    if (view_.server_runs) {
      LookAtQueue();
      LookAtSubtrans();
    }
    return std::move(findings_);
  }

 private:
  void Add(FindingKind kind, const std::string& file, const std::string& matter, std::string hint) {
    findings_.push_back({kind, file, fmt::format("{:?} {}", file, matter), std::move(hint)});
  }

  bool HasPage(Slru slru, Entry entry) {
    const PageId page = PageHolding(slru, entry);
    const auto [known, is_new] = pages_.emplace(page, false);
    if (is_new)
      known->second =
          !view_.survey->Read(page.segment, (page.page + 1) * kPageBytes - 1, 1).empty();
    return known->second;
  }

  // A page that should be there and is not has a finding of its own.
  bool IsRemoved(Xid xid) {
    if (xid < kFirstNormalXid || HasPage(Slru::kXact, xid)) return false;
    return Precedes(xid, view_.control.oldest_xid) ||
           (!databases_.empty() && Precedes(xid, databases_.front().xid)) ||
           Recent().TruncationOf(PageHolding(Slru::kXact, xid).segment) == Truncation::kLogged;
  }

  const RecentWal& Recent() {
    if (!recent_) recent_ = ReadRecentWal(view_);
    return *recent_;
  }

  std::string RemovedText(Slru slru, Entry entry) const {
    return fmt::format("{} {}, though \"{}\" has been removed", EntryNoun(slru), entry,
                       PathOf(PageHolding(slru, entry).segment, view_.data.version));
  }

  void LookAtPrepared() {
    std::optional<WalOutcomes> outcomes;
    for (const auto& [xid, name] : PreparedOnDisk(data_)) {
      if (!IsRemoved(xid)) continue;
      // A power cut can bring a file back, which recovery then removes again.
      if (!outcomes) outcomes = OutcomesSinceCheckpoint(data_, view_.data.version, view_.control);
      if (!outcomes->prepared.contains(xid)) continue;
      Add(FindingKind::kStranded, "pg_twophase/" + name,
          "is the prepared transaction of " + RemovedText(Slru::kXact, xid), kTwoPhaseCause);
    }
  }

  // The catalogs on disk may lag a truncation since the checkpoint, so only pg_control counts.
  bool LookAt(const Horizon& horizon, const std::string& subject) {
    const bool xids = Precedes(horizon.xid, view_.control.oldest_xid) && IsRemoved(horizon.xid);
    const bool multixacts = horizon.multixact != 0 &&
                            Precedes(horizon.multixact, view_.control.oldest_multixact) &&
                            !HasPage(OffsetsSlru(view_.data.version), horizon.multixact);
    if (!xids && !multixacts) return false;
    const Slru slru = xids ? Slru::kXact : OffsetsSlru(view_.data.version);
    const Entry entry = xids ? horizon.xid : horizon.multixact;
    Add(FindingKind::kBehind, horizon.folder,
        fmt::format("holds {}, whose rows may go back to {}", subject, RemovedText(slru, entry)),
        fmt::format("Run VACUUM (FREEZE) on it. If that cannot access the status of a transaction, "
                    "\"{} --segment FILE\" shows whether the trash has the file that it names.",
                    RepairInvocation(view_.data)));
    return true;
  }

  void LookAtHorizons() {
    size_t named = 0;
    for (const Horizon& database : databases_) {
      if (LookAt(database, fmt::format("the database {:?}", database.name))) continue;
      for (const Horizon& table : TableHorizons(data_, view_.data.version, database)) {
        if (named == kMostTablesNamed) break;
        named += LookAt(table, fmt::format("the table {:?} of {:?}", table.name, database.name));
      }
    }
  }

  void LookAtSlots() {
    constexpr size_t kXminAt = 88;  // catalog_xmin follows.
    constexpr size_t kInvalidatedAt = 104;
    for (const DirectoryEntry& slot : ListIfPossible(data_, "pg_replslot")) {
      const std::string path = "pg_replslot/" + slot.name;
      const Bytes state = ReadIfPossible(data_, path + "/state", 0, kInvalidatedAt + 4);
      if (state.size() < kInvalidatedAt + 4) continue;
      if (view_.data.version >= kPostgres13 && GetAt<uint32_t>(state, kInvalidatedAt) != 0)
        continue;
      for (const Xid xid : {GetAt<Xid>(state, kXminAt), GetAt<Xid>(state, kXminAt + 4)}) {
        if (!Precedes(xid, view_.control.oldest_xid) || !IsRemoved(xid)) continue;
        Add(FindingKind::kBehind, path,
            "is a replication slot that holds back " + RemovedText(Slru::kXact, xid),
            "The rows that it was to keep are gone, and it hinders VACUUM. Drop it with "
            "pg_drop_replication_slot, and make it again.");
        break;
      }
    }
  }

  // Whether a listener will still come to the entry is known only to the server.
  void LookAtQueue() {
    for (const auto& [xid, path] : NotifyingXids(data_)) {
      if (!IsRemoved(xid)) continue;
      return Add(FindingKind::kTransient, path,
                 "has a notification of " + RemovedText(Slru::kXact, xid),
                 "If LISTEN cannot access the status of a transaction, restart the server, which "
                 "empties the queue. No row is at fault.");
    }
  }

  // A checkpoint writes pg_subtrans out, and keeps it from the oldest running transaction on.
  void LookAtSubtrans() {
    const ControlFile& control = view_.control;
    const Xid oldest = control.oldest_active_xid;
    if (control.state != ClusterState::kInProduction || control.min_recovery_point != 0 ||
        oldest == 0 || !Precedes(oldest, control.next_xid)) {
      return;
    }
    for (Xid xid = oldest; Precedes(xid, control.next_xid);
         xid += kParentsPerSegment - xid % kParentsPerSegment) {
      if (SizeIfAny(data_, SubtransFile(xid)) > 0) continue;
      const RecentWal& recent = Recent();
      if (!recent.complete || recent.committed.Contains(oldest) ||
          recent.aborted.Contains(oldest)) {
        return;
      }
      return Add(FindingKind::kTransient, SubtransFile(xid),
                 fmt::format("is missing, though XID {} is still running", oldest), kSubtransCause);
    }
  }

  const ClusterView& view_;
  Directory& data_;
  std::vector<Horizon> databases_;
  std::optional<RecentWal> recent_;
  std::map<PageId, bool> pages_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> CheckReferences(const ClusterView& view) {
  return ReferenceSearch(view).Run();
}

std::vector<std::string> OtherCausesFor(const ClusterView& view, Xid xid, bool removed) {
  std::vector<std::string> causes;
  const std::map<Xid, std::string> prepared = PreparedOnDisk(*view.folder);
  if (removed && prepared.contains(xid)) {
    causes.push_back(
        fmt::format("\"pg_twophase/{}\" still names it. {}", prepared.at(xid), kTwoPhaseCause));
  }
  if (!view.server_runs) return causes;
  if (removed) {
    causes.emplace_back(kListenCause);
    return causes;
  }
  // The pages of later XIDs may well be only in memory.
  const uint64_t needed =
      Precedes(xid, view.control.next_xid) ? xid % kParentsPerSegment * sizeof xid : 0;
  if (SizeIfAny(*view.folder, SubtransFile(xid)) <= needed) {
    causes.push_back(
        fmt::format("\"{}\" does not have it, which matters only if the server's "
                    "message names that file. {}",
                    SubtransFile(xid), kSubtransCause));
  }
  return causes;
}

std::string CauseOfTransientFile(const std::string& path) {
  const auto is_in = [&](const char* folder) {
    return ("/" + path + "/").find(fmt::format("/{}/", folder)) != std::string::npos;
  };
  if (is_in("pg_subtrans")) return kSubtransCause;
  if (is_in("pg_notify")) {
    return "pg_notify holds only notifications that have yet to be delivered. No backup is needed: "
           "restart the server, which empties it.";
  }
  if (is_in("pg_serial")) {
    return "pg_serial holds only what running serializable transactions need. No backup is needed: "
           "restart the server, which begins it afresh.";
  }
  return "";
}

}  // namespace clogfs
