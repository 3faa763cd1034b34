#include "clogengine/audit/judge/references.h"

#include <fmt/format.h>

#include "clogengine/base/encoding.h"

namespace clogfs {
namespace {

constexpr uint32_t kParentsPerSegment = kSegmentBytes / sizeof(Xid);
constexpr size_t kMostTablesNamed = 16;
// The queue can take gigabytes. Its oldest entries are the ones that matter.
constexpr size_t kMostQueueFilesRead = 64;

std::string SubtransFile(Xid xid) {
  return fmt::format("pg_subtrans/{:04X}", xid / kParentsPerSegment);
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
  ReferenceSearch(const ClusterView& view, const Bounds& bounds, Evidence& evidence)
      : view_(view), bounds_(bounds), evidence_(evidence) {}

  std::vector<Finding> Run() {
    if (bounds_.is_backup) return {};
    // A power cut can bring a file back, which recovery then removes again.
    for (const auto& [xid, path] : bounds_.prepared) {
      if (IsRemoved(xid) && !HasEnded(xid))
        Add(FindingKind::kStranded, path, RemovedText(Slru::kXact, xid));
    }
    LookAtHorizons();
    LookAtSlots();
    if (view_.server_runs) LookAtQueue();
    if (view_.server_runs) LookAtSubtrans();
    return std::move(findings_);
  }

 private:
  void Add(FindingKind kind, const std::string& file, const std::string& what) {
    findings_.push_back(Describe(kind, file, view_.data, what));
  }

  bool HasPage(Slru slru, Entry entry) {
    const auto [known, is_new] = pages_.try_emplace(PageHolding(slru, entry));
    if (is_new) known->second = HasPageOf(view_, slru, entry);
    return known->second;
  }

  // A page that should be there and is not has a finding of its own.
  bool IsRemoved(Xid xid) {
    if (xid < kFirstNormalXid || HasPage(Slru::kXact, xid)) return false;
    return Precedes(xid, bounds_.Of(Slru::kXact).oldest_in_use) ||
           evidence_.Recent().TruncationOf(PageHolding(Slru::kXact, xid).segment) ==
               Truncation::kLogged;
  }

  bool HasEnded(Xid xid) {
    const WalOutcomes& since = evidence_.Recent().outcomes;
    return since.committed.Contains(xid) || since.aborted.Contains(xid);
  }

  std::string RemovedText(Slru slru, Entry entry) const {
    return fmt::format("{} {}, though \"{}\" has been removed", EntryNoun(slru), entry,
                       PathOf(PageHolding(slru, entry).segment, view_.data.version));
  }

  // The catalogs on disk may lag a truncation since the checkpoint, so only pg_control counts.
  bool LookAt(Horizon horizon, const std::string& folder, const std::string& subject) {
    const Slru offsets = OffsetsSlru(view_.data.version);
    const bool xids = Precedes(horizon.xid, view_.control.oldest_xid) && IsRemoved(horizon.xid);
    const bool multixacts = horizon.multixact != 0 &&
                            Precedes(horizon.multixact, view_.control.oldest_multixact) &&
                            !HasPage(offsets, horizon.multixact);
    if (!xids && !multixacts) return false;
    Add(FindingKind::kTableBehind, folder,
        subject + ", whose rows may go back to " +
            (xids ? RemovedText(Slru::kXact, horizon.xid)
                  : RemovedText(offsets, horizon.multixact)));
    return true;
  }

  void LookAtHorizons() {
    Catalogs catalogs(data_, view_.data.version, view_.control);
    size_t named = 0;
    for (const Database& database : bounds_.databases) {
      if (LookAt(database.horizon, database.folder,
                 fmt::format("the database {:?}", database.name)))
        continue;
      for (const auto& [path, table] : catalogs.Relations(database)) {
        if (named == kMostTablesNamed || !table.HasRows() || table.rank.first != Liveness::kLive)
          continue;
        named += LookAt(table.horizon, database.folder,
                        fmt::format("the table {:?} of {:?}", table.name, database.name));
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
        Add(FindingKind::kSlotBehind, path, RemovedText(Slru::kXact, xid));
        break;
      }
    }
  }

  // Whether a listener will still come to the entry is known only to the server.
  void LookAtQueue() {
    for (const auto& [xid, path] : NotifyingXids(data_)) {
      if (IsRemoved(xid))
        return Add(FindingKind::kOldNotification, path, RemovedText(Slru::kXact, xid));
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
      if (!ReadIfPossible(data_, SubtransFile(xid), 0, 1).empty()) continue;
      if (evidence_.Recent().complete && !HasEnded(oldest))
        Add(FindingKind::kNoSubtrans, SubtransFile(xid), std::to_string(oldest));
      return;
    }
  }

  const ClusterView& view_;
  const Bounds& bounds_;
  Evidence& evidence_;
  Directory& data_ = *view_.folder;
  std::map<PageId, bool> pages_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> JudgeReferences(const ClusterView& view, const Bounds& bounds,
                                     Evidence& evidence) {
  return ReferenceSearch(view, bounds, evidence).Run();
}

std::vector<std::string> OtherCausesFor(const ClusterView& view, const Bounds& bounds, Xid xid,
                                        bool removed) {
  std::vector<std::string> causes;
  if (removed && bounds.prepared.contains(xid)) {
    causes.push_back(fmt::format("{:?} still names it. {}", bounds.prepared.at(xid),
                                 HintFor(FindingKind::kStranded, view.data)));
  }
  // The pages of later XIDs may well be only in memory.
  const uint64_t place =
      Precedes(xid, view.control.next_xid) ? xid % kParentsPerSegment * sizeof xid : 0;
  if (view.server_runs && removed) {
    causes.emplace_back(kListenCause);
  } else if (view.server_runs &&
             ReadIfPossible(*view.folder, SubtransFile(xid), place, 1).empty()) {
    causes.push_back(fmt::format(
        "{:?} does not have it, which matters only if the server's message names that file. {}",
        SubtransFile(xid), HintFor(FindingKind::kNoSubtrans, view.data)));
  }
  return causes;
}

std::string CauseOfTransientFile(const std::string& path) {
  const auto is_in = [&](const char* folder) {
    return ("/" + path + "/").find(fmt::format("/{}/", folder)) != std::string::npos;
  };
  if (is_in("pg_subtrans")) return HintFor(FindingKind::kNoSubtrans, {});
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
