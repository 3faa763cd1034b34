#include "clogengine/audit/report/explain.h"

#include <fmt/chrono.h>

#include "clogengine/audit/judge/references.h"

namespace clogfs {
namespace {

std::string CommitTimeText(uint64_t microseconds) {
  constexpr time_t kPostgresEpoch = 946'684'800;  // The start of 2000.
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:06}Z",
                     fmt::gmtime(static_cast<time_t>(kPostgresEpoch + microseconds / 1'000'000)),
                     microseconds % 1'000'000);
}

void AddOnce(std::vector<std::string>& texts, const std::string& text) {
  if (!text.empty() && std::ranges::count(texts, text) == 0) texts.push_back(text);
}

// Judges the entry, and adds to the answer who says so, and what is the matter with its page.
template <typename Answer>
EntryVerdict Consult(Judge& judge, Slru slru, WideEntry entry, Answer& answer) {
  EntryVerdict verdict = judge.JudgeEntry(slru, entry);
  if (verdict.value && verdict.value == verdict.in_file)
    AddOnce(answer.sources, PathOf(PageHolding(slru, entry).segment, judge.view().data.version));
  AddOnce(answer.sources, verdict.proof);
  const std::optional<Finding>& finding = verdict.finding;
  if (!finding || finding->kind == FindingKind::kTruncated ||
      (!finding->IsError() && !verdict.proof.empty()))
    return verdict;
  answer.damaged |= finding->IsError() || finding->kind == FindingKind::kSkipped;
  AddOnce(answer.notes, finding->message + ". " + finding->hint);
  return verdict;
}

void AddCommitTime(Judge& judge, Explanation& answer) {
  const Bounds& bounds = judge.bounds();
  const Xid oldest = bounds.control.oldest_commit_ts_xid;
  if (!bounds.control.tracks_commit_ts || (oldest != 0 && Precedes(answer.xid, oldest))) return;
  const EntryValue time =
      judge.JudgeEntry(Slru::kCommitTs, answer.xid).value.value_or(EntryValue());
  if (!time.Empty()) answer.commit_time = CommitTimeText(time.main);
  if (time.Empty()) answer.notes.emplace_back("No sound page on disk has its commit time.");
  answer.may_lag |= time.Empty() && !bounds.shut_down;
}

// The status, and a note on it.
std::pair<XactStatus, std::string> StatusOf(Judge& judge, const EntryVerdict& verdict,
                                            Explanation& answer) {
  const Bounds& bounds = judge.bounds();
  const Xid xid = answer.xid;
  const bool has_begun = Precedes(xid, bounds.control.next_xid);
  const bool is_settled = has_begun && bounds.IsSettled(Slru::kXact, xid);
  const EntryValue value = verdict.value.value_or(EntryValue());
  if (Precedes(xid, bounds.control.oldest_xid) ||
      (verdict.finding && verdict.finding->kind == FindingKind::kTruncated)) {
    answer.sources = {kControlFilePath};
    AddOnce(answer.sources, verdict.proof);
    std::string note = fmt::format("It is older than the oldest XID kept, {}.",
                                   bounds.Of(Slru::kXact).oldest_in_use);
    if (!verdict.proof.empty())
      note += fmt::format(" By {:?}, it {}.", verdict.proof,
                          value == kCommittedValue ? "committed" : "aborted");
    if (!answer.bits)
      note += fmt::format(
          " If a row still refers to it, \"{} --xid {}\" shows what can be had of "
          "its segment.",
          RepairInvocation(judge.view().data), xid);
    return {XactStatus::kTooOld, note};
  }
  if (value == kSubCommittedValue) answer.may_lag = !bounds.shut_down;
  if (!value.Empty()) {
    return {static_cast<XactStatus>(value.main),
            value == kSubCommittedValue ? "It is a subtransaction whose parent was just committing."
                                        : ""};
  }
  if (!Precedes(xid, judge.evidence().FutureFrom(Slru::kXact))) {
    answer.bits.reset();
    answer.sources = {kControlFilePath};
    return {
        XactStatus::kFuture,
        fmt::format("By the WAL, the next XID is about {}. A row that names this one is damaged.",
                    bounds.FullXid({static_cast<Xid>(judge.evidence().wal().Next(Slru::kXact))}))};
  }
  if (judge.evidence().IsPrepared(xid)) {
    answer.may_lag = !bounds.shut_down;
    return {XactStatus::kInProgress, "It is prepared, and waits for COMMIT or ROLLBACK PREPARED."};
  }
  if (is_settled && !verdict.proof.empty())
    return {XactStatus::kAborted,
            "The WAL covers its whole life and has no commit, which counts as aborted."};
  // Every crash leaves rows whose transaction has no outcome, so those are no sign of damage.
  const bool is_suspect = verdict.finding && verdict.finding->kind != FindingKind::kUnsureZeros;
  if (is_suspect && (!verdict.value || is_settled)) return {XactStatus::kUnknown, ""};
  if (is_settled && verdict.value)
    return {XactStatus::kAborted,
            "The file has no outcome for it, as after a crash, which counts as aborted. Nothing "
            "else confirms that, and an old file would look the same."};
  answer.may_lag = !is_settled;
  if (has_begun && verdict.value && bounds.server_runs) return {XactStatus::kInProgress, ""};
  return {XactStatus::kUnknown, !has_begun      ? "It had not begun at the last checkpoint."
                                : verdict.value ? ""
                                                : "No sound page on disk has it."};
}

}  // namespace

std::string_view NameOf(XactStatus status) {
  return std::array{"in progress", "committed", "aborted", "sub-committed",
                    "too old",     "future",    "invalid", "unknown"}
      .at(static_cast<size_t>(status));
}

Explanation Explain(Judge& judge, GivenXid given) {
  const Bounds& bounds = judge.bounds();
  const Xid xid = given.xid;
  if (xid < kFirstNormalXid) {
    return {.xid = xid,
            .status = xid == 0 ? XactStatus::kInvalid : XactStatus::kCommitted,
            .notes = {std::array{"XID 0 stands for no transaction.",
                                 "XID 1 is initdb's, and always counts.",
                                 "XID 2 marks a frozen row, which always counts."}[xid]}};
  }
  Explanation answer{xid, bounds.FullXid(given)};
  const bool has_begun = answer.full_xid < bounds.control.FullNextXid();
  if (!bounds.HasPlace(given) || (!has_begun && bounds.shut_down)) {
    answer.status = has_begun ? XactStatus::kTooOld : XactStatus::kFuture;
    answer.sources = {kControlFilePath};
    answer.notes = {has_begun ? fmt::format("It is older than the oldest XID kept, {}.",
                                            bounds.control.oldest_xid)
                              : fmt::format("At the last checkpoint, the next XID was {}.",
                                            bounds.control.FullNextXid())};
    return answer;
  }
  const EntryVerdict verdict = Consult(judge, Slru::kXact, xid, answer);
  if (verdict.in_file) answer.bits = verdict.in_file->main;
  const auto [status, note] = StatusOf(judge, verdict, answer);
  answer.status = status;
  AddOnce(answer.notes, note);
  if (status == XactStatus::kUnknown) answer.sources.clear();
  if (status == XactStatus::kCommitted) AddCommitTime(judge, answer);
  if (!answer.damaged && Precedes(xid, judge.evidence().wal().Next(Slru::kXact))) {
    std::ranges::move(
        OtherCausesFor(judge.view(), bounds, xid, status == XactStatus::kTooOld && !answer.bits),
        std::back_inserter(answer.notes));
  }
  if (answer.may_lag) {
    answer.notes.emplace_back(
        bounds.server_runs ? "The files may lag the running server. Run CHECKPOINT and ask again."
                           : "The files may lag the WAL, which the server has yet to replay.");
  }
  return answer;
}

MultixactExplanation ExplainMultixact(Judge& judge, Entry multixact) {
  const ControlFile& control = judge.bounds().control;
  const Slru offsets = OffsetsSlru(judge.view().data.version);
  if (multixact == 0) return {"invalid", {kControlFilePath}, {"Multixact 0 stands for none."}};
  if (Precedes(multixact, control.oldest_multixact)) {
    return {
        "too old",
        {kControlFilePath},
        {fmt::format("It is older than the oldest multixact kept, {}.", control.oldest_multixact)}};
  }
  MultixactExplanation answer;
  const auto value_of = [&](Slru slru, WideEntry entry) {
    return Consult(judge, slru, entry, answer).value.value_or(EntryValue());
  };
  const WideEntry begin = value_of(offsets, multixact).main;
  if (!Precedes(multixact, judge.evidence().FutureFrom(offsets))) {
    return {"future",
            {kControlFilePath},
            {fmt::format("The next multixact is {}. A row that names this one is damaged.",
                         judge.evidence().wal().Next(offsets))}};
  }
  if (begin != 0) answer.offset = begin;
  const Entry following = MultixactAfter(multixact);
  const MemberRange range{MembersSlru(judge.view().data.version), begin,
                          following == control.next_multixact ? control.next_member
                                                              : value_of(offsets, following).main};
  std::vector<EntryValue> members;
  for (uint64_t i = 0; i < range.Size(); ++i) {
    if (range.At(i) != 0) members.push_back(value_of(range.slru, range.At(i)));
  }
  if (members.empty() || std::ranges::any_of(members, &EntryValue::Empty)) {
    // One that a crash cut off has no record, and no row names it.
    answer.damaged |= judge.bounds().IsSettled(offsets, multixact) &&
                      !judge.evidence().ClaimFor(offsets, multixact).Proves();
    answer.notes.emplace_back("Neither a sound page nor the WAL at hand has all its members.");
    return answer;
  }
  answer.status = "known";
  constexpr std::array kModes = {"keysh",    "sh",  "fornokeyupd", "forupd",
                                 "nokeyupd", "upd", "unknown"};
  for (const EntryValue member : members) {
    answer.members.push_back({kModes.at(std::min<size_t>(member.extra, kModes.size() - 1)),
                              Explain(judge, {static_cast<Xid>(member.main)})});
  }
  return answer;
}

}  // namespace clogfs
