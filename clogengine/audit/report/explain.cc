#include "clogengine/audit/report/explain.h"

#include <fmt/chrono.h>

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/audit/cluster/native_survey.h"
#include "clogengine/audit/judge/references.h"
#include "clogengine/audit/report/check.h"
#include "clogengine/audit/wal_scan.h"
#include "clogengine/base/encoding.h"
#include "clogengine/base/numbers.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/recent_wal.h"

namespace clogfs {
namespace {

constexpr uint64_t kCommitTsEntryBytes = 10;
constexpr time_t kPostgresEpoch = 946'684'800;  // The start of 2000.

// A prepared transaction's file is named after it, and lists its subtransactions, which are later.
bool IsPrepared(Directory& data, Xid xid) {
  if (!data.Stat("pg_twophase")) return false;
  for (const DirectoryEntry& entry : data.List("pg_twophase/.")) {
    const std::optional<uint64_t> prepared = ParseNumber<uint64_t>(entry.name, 16);
    if (!prepared || Precedes(xid, static_cast<Xid>(*prepared))) continue;
    const Bytes content = ReadIfPresent(data, "pg_twophase/" + entry.name).value_or("");
    for (size_t at = 0; at + sizeof xid <= content.size(); at += sizeof xid) {
      if (GetAt<Xid>(content, at) == xid) return true;
    }
  }
  return false;
}

class Explainer {
 public:
  Explainer(const ClusterView& view, const StoreOpener& open_store, GivenXid given)
      : view_(view),
        open_store_(open_store),
        control_(view.control),
        is_backup_(IsUnrecoveredBackup(view)),
        settled_(IsShutDown(view)),
        answer_{.xid = given.xid,
                .page = PageHolding(Slru::kXact, given.xid),
                .byte = given.xid / 4 % kSegmentBytes,
                .shift = given.xid % 4 * 2} {
    const int64_t nearest = WidenXid(control_, given.xid);
    // In the first epoch nothing lies before the start, so a large XID is yet to come.
    answer_.full_xid = nearest < 0 ? given.xid : nearest;
    if (given.epoch) answer_.full_xid = uint64_t{*given.epoch} << 32 | given.xid;
    answer_.in_reach = nearest >= 0 && answer_.full_xid == static_cast<uint64_t>(nearest);
  }

  Explanation Run() {
    const Xid xid = answer_.xid;
    if (xid < kFirstNormalXid) {
      answer_.full_xid.reset();
      answer_.in_reach = false;
      Say(xid == 0 ? XactStatus::kInvalid : XactStatus::kCommitted,
          std::array{"XID 0 stands for no transaction.", "XID 1 is initdb's, and always counts.",
                     "XID 2 marks a frozen row, which always counts."}[xid]);
      return answer_;
    }
    const bool begun = answer_.full_xid < control_.FullNextXid();
    if (!begun && (settled_ || !answer_.in_reach)) {
      Say(XactStatus::kFuture,
          fmt::format("At the last checkpoint, the next XID was {}.", control_.FullNextXid()));
      return answer_;
    }
    if (answer_.in_reach) ReadBits();
    if (!answer_.in_reach || Precedes(xid, control_.oldest_xid)) {
      TooOld(fmt::format("It is older than the oldest XID kept, {}.", control_.oldest_xid));
    } else if (!begun && answer_.bits.value_or(0) == 0 && IsBeyondTheWal()) {
      return answer_;
    } else if (!answer_.bits) {
      WithoutPage(begun);
    } else if (const std::optional<Finding> damage = begun ? HiddenDamage() : std::nullopt) {
      answer_.damaged = true;
      answer_.bits.reset();
      SayUnknown(*damage);
    } else if (answer_.bits == 0U) {
      WithoutOutcome(begun);
    } else {
      answer_.status = static_cast<XactStatus>(*answer_.bits);
      if (answer_.status == XactStatus::kCommitted) ReadCommitTime();
      if (answer_.status == XactStatus::kSubCommitted) {
        answer_.may_lag = !settled_;
        answer_.notes.emplace_back("It is a subtransaction whose parent was just committing.");
      }
    }
    if (answer_.in_reach && !answer_.damaged) {
      const bool removed = answer_.status == XactStatus::kTooOld && !answer_.bits;
      std::ranges::move(OtherCausesFor(view_, xid, removed), std::back_inserter(answer_.notes));
    }
    if (answer_.may_lag) {
      answer_.notes.push_back(kMayLagNote +
                              std::string(view_.server_runs
                                              ? " the running server. Run CHECKPOINT and ask again."
                                              : " the WAL, which the server has yet to replay."));
    }
    return answer_;
  }

 private:
  void Say(XactStatus status, std::string note) {
    answer_.status = status;
    answer_.notes.push_back(std::move(note));
  }

  void SayUnknown(const Finding& finding) {
    Say(XactStatus::kUnknown, finding.message + ". " + finding.hint);
  }

  // Says so if it is.
  bool IsBeyondTheWal() {
    const RecentWal recent = ReadRecentWal(view_);
    // An archive or a primary may have more for a stopped server to replay.
    if (!recent.complete || (!view_.server_runs && AsksForArchiveRecovery(*view_.folder)) ||
        Precedes(answer_.xid, recent.next_xid + (view_.server_runs ? kMostXidsUnlogged : 0))) {
      return false;
    }
    answer_.bits.reset();
    Say(XactStatus::kFuture,
        fmt::format("By the WAL, the next XID is about {}. A row that names this one is damaged.",
                    WidenXid(control_, recent.next_xid)));
    return true;
  }

  // For a page that only a witness or the WAL can show to be wrong.
  std::optional<Finding> HiddenDamage() {
    const auto [segment, page] = answer_.page;
    const SegmentFacts facts = view_.survey->InspectOne(segment);
    if (!facts.blank[page] && !facts.sub_committed[page]) return std::nullopt;
    for (const Finding& finding : Check(view_, open_store_, {Slru::kXact}).findings) {
      if (SeverityOf(finding.kind) == Severity::kError && finding.verdict &&
          finding.verdict->segment == segment && finding.verdict->pages[page]) {
        return finding;
      }
    }
    return std::nullopt;
  }

  // Empty if the page is absent or damaged.
  Bytes ReadSound(PageId page, uint64_t offset, size_t size) {
    if (view_.survey->List(page.segment.slru).file.error != 0) return {};
    const SegmentFacts facts = view_.survey->InspectOne(page.segment);
    if ((facts.damaged | facts.impossible | facts.condemned)[page.page]) return {};
    Bytes bytes = view_.survey->Read(page.segment, offset, size);
    return bytes.size() == size ? bytes : Bytes();
  }

  void ReadBits() {
    const Bytes byte = ReadSound(answer_.page, answer_.byte, 1);
    if (!byte.empty()) answer_.bits = static_cast<unsigned char>(byte[0]) >> answer_.shift & 3U;
  }

  void TooOld(std::string why) {
    Say(XactStatus::kTooOld, std::move(why));
    if (answer_.bits || !answer_.in_reach) return;
    answer_.notes.push_back(fmt::format(
        "If a row still refers to it, \"{} --xid {}\" shows what can be had of its segment.",
        RepairInvocation(view_.data), answer_.xid));
  }

  void WithoutPage(bool begun) {
    const std::string file = PathOf(answer_.page.segment, view_.data.version);
    for (const Finding& finding : Check(view_, open_store_, {Slru::kXact}).findings) {
      const bool covers =
          finding.verdict ? Covers(*finding.verdict, Slru::kXact, answer_.xid)
                          : finding.kind != FindingKind::kStray && file.starts_with(finding.file);
      // The range of a finding within a file may span pages that another finding is about.
      const bool of_other_pages = finding.verdict && finding.kind != FindingKind::kMissing &&
                                  !finding.verdict->run_end &&
                                  !finding.verdict->pages[answer_.page.page];
      if (!covers || of_other_pages || finding.kind == FindingKind::kBlank) continue;
      if (finding.kind == FindingKind::kTruncated) {
        return TooOld("It is older than the oldest XID kept: VACUUM has removed its segment.");
      }
      answer_.damaged =
          SeverityOf(finding.kind) == Severity::kError || finding.kind == FindingKind::kSkipped;
      return SayUnknown(finding);
    }
    if (view_.survey->List(Slru::kXact).file.error != 0) {
      answer_.damaged = true;
      return Say(XactStatus::kUnknown, "Its directory cannot be read. \"clogfs check\" says why.");
    }
    answer_.may_lag = !begun;
    Say(XactStatus::kUnknown, "No sound page on disk has it.");
  }

  void WithoutOutcome(bool begun) {
    // What ended before a checkpoint began is on disk. A backup's files may be older than that.
    const bool ended = control_.oldest_active_xid != 0 && !is_backup_ &&
                       Precedes(answer_.xid, control_.oldest_active_xid);
    const auto [segment, page] = answer_.page;
    if (settled_ && IsPrepared(*view_.folder, answer_.xid)) {
      Say(XactStatus::kInProgress, "It is prepared, and waits for COMMIT or ROLLBACK PREPARED.");
    } else if ((settled_ || ended) && view_.survey->InspectOne(segment).blank[page]) {
      SayUnknown(Describe({FindingKind::kBlank, segment, PageSet().set(page)}, view_));
    } else if (settled_ || ended) {
      Say(XactStatus::kAborted,
          "It ended with no outcome, as in a crash, which counts as aborted.");
    } else {
      answer_.may_lag = true;
      answer_.status = begun && view_.server_runs ? XactStatus::kInProgress : XactStatus::kUnknown;
      if (!begun) answer_.notes.emplace_back("It had not begun at the last checkpoint.");
    }
  }

  void ReadCommitTime() {
    if (!control_.tracks_commit_ts) return;
    const Xid oldest = control_.oldest_commit_ts_xid;
    if (oldest != 0 && Precedes(answer_.xid, oldest)) return;
    const PageId page = PageHolding(Slru::kCommitTs, answer_.xid);
    const uint64_t entry = answer_.xid % EntriesPerPage(Slru::kCommitTs);
    const Bytes bytes = ReadSound(page, page.page * kPageBytes + entry * kCommitTsEntryBytes, 8);
    if (IsBlank(bytes)) {
      answer_.may_lag = !settled_;
      answer_.notes.emplace_back("No sound page on disk has its commit time.");
      return;
    }
    answer_.commit_time = CommitTimeText(GetAt<uint64_t>(bytes, 0));
  }

  const ClusterView& view_;
  const StoreOpener& open_store_;
  const ControlFile& control_;
  const bool is_backup_;
  const bool settled_;  // The files have all that there is to know.
  Explanation answer_;
};

}  // namespace

GivenXid ParseXid(std::string_view text) {
  const std::string_view given = text;
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpace)));
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  if (const size_t colon = text.find_first_of(":/"); colon != std::string_view::npos) {
    const auto epoch = ParseNumber<uint32_t>(text.substr(0, colon));
    const auto xid = ParseNumber<Xid>(text.substr(colon + 1));
    if (epoch && xid) return {*xid, epoch};
  } else if (const std::optional<uint64_t> number = ParseNumber<uint64_t>(text)) {
    const auto epoch = static_cast<uint32_t>(*number >> 32);
    return {static_cast<Xid>(*number), epoch != 0 ? std::optional(epoch) : std::nullopt};
  }
  throw Problem(fmt::format("{:?} is not a transaction ID", given), "",
                "Give a decimal number, as in a row's xmin or as txid_current() prints it.",
                Problem::Kind::kUsage);
}

std::string CommitTimeText(uint64_t microseconds) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:06}Z",
                     fmt::gmtime(static_cast<time_t>(kPostgresEpoch + microseconds / 1'000'000)),
                     microseconds % 1'000'000);
}

std::string_view NameOf(XactStatus status) {
  return std::array{"in progress", "committed", "aborted", "sub-committed",
                    "too old",     "future",    "invalid", "unknown"}
      .at(static_cast<size_t>(status));
}

Explanation Explain(const ClusterView& view, const StoreOpener& open_store, GivenXid given) {
  return Explainer(view, open_store, given).Run();
}

}  // namespace clogfs
