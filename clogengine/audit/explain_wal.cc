#include "clogengine/audit/explain_wal.h"

#include <fmt/format.h>

#include "clogengine/audit/evidence/evidence.h"
#include "clogengine/audit/judge/findings.h"
#include "clogengine/audit/multixacts.h"
#include "clogengine/audit/wal_scan.h"
#include "clogengine/base/numbers.h"
#include "clogengine/base/problem.h"

namespace clogfs {
namespace {

EvidenceWishes WalAsFarAs(const WalDepth& depth) { return {{depth, depth}, false}; }

void AddWalsAccount(const Evidence& evidence, Explanation& answer) {
  const ClusterView& view = evidence.view();
  const std::string file = PathOf(answer.page.segment, view.data.version);
  const bool has_bits = answer.bits && answer.status != XactStatus::kUnknown;
  if (answer.status != XactStatus::kUnknown) {
    const bool by_counters =
        answer.status == XactStatus::kTooOld || answer.status == XactStatus::kFuture;
    if (answer.full_xid) answer.sources = {has_bits && !by_counters ? file : kControlFilePath};
    if (by_counters && !answer.in_reach) return;
  }
  const Claim claim = answer.in_reach && answer.status != XactStatus::kFuture
                          ? evidence.wal().Of(Slru::kXact, answer.xid)
                          : Claim();
  const bool is_prepared = claim.Value().Empty() && evidence.wal().IsPrepared(answer.xid);
  if (!claim.IsFinal() && !(is_prepared && !has_bits && IsShutDown(view))) return;
  const XactStatus status = is_prepared                        ? XactStatus::kInProgress
                            : claim.Value() == kCommittedValue ? XactStatus::kCommitted
                                                               : XactStatus::kAborted;
  const std::string& source = evidence.sources().at(claim.source).name;
  if (answer.status == XactStatus::kTooOld) {
    answer.notes.push_back(fmt::format("By {:?}, it {}.", source, NameOf(status)));
    answer.sources.push_back(source);
    return;
  }
  if (answer.status != status) {
    const bool is_wrong = has_bits && !answer.may_lag && claim.strength == Strength::kBinding;
    if (!answer.damaged) answer.notes.clear();
    if (is_wrong) {
      answer.notes.push_back(
          fmt::format("The file is wrong about it. Stop the server, and run \"{}\".",
                      RepairInvocation(view.data)));
    }
    answer.damaged |= is_wrong;
    answer.status = status;
    answer.commit_time.reset();
    answer.sources.clear();
    if (claim.Value().Empty() && !is_prepared) {
      answer.notes.emplace_back(
          "The WAL covers its whole life and has no commit, which counts as aborted.");
    }
  }
  answer.sources.push_back(source);
  const Claim time = evidence.wal().Of(Slru::kCommitTs, answer.xid);
  if (!answer.commit_time && !time.Value().Empty()) answer.commit_time = CommitTimeText(time.main);
  if (is_prepared) return;
  answer.may_lag = false;
  std::erase_if(answer.notes,
                [](const std::string& note) { return note.starts_with(kMayLagNote); });
}

std::string_view NameOfMode(uint16_t mode) {
  constexpr std::array kModes = {"keysh", "sh", "fornokeyupd", "forupd", "nokeyupd", "upd"};
  return mode < kModes.size() ? kModes[mode] : "unknown";
}

class MultixactExplainer {
 public:
  MultixactExplainer(const Evidence& evidence, MultixactExplanation& answer)
      : evidence_(evidence), view_(evidence.view()), files_(view_), answer_(answer) {}

  // Empty unless all are known.
  std::vector<EntryValue> Members() {
    const Entry following = MultixactAfter(answer_.multixact);
    const Slru offsets = answer_.page.segment.slru;
    const WideEntry begin = Hear(offsets, answer_.multixact).main;
    if (begin != 0) answer_.offset = begin;
    const MemberRange range{MembersSlru(view_.data.version), begin,
                            following == view_.control.next_multixact
                                ? view_.control.next_member
                                : Hear(offsets, following).main};
    std::vector<EntryValue> members;
    for (uint64_t i = 0; i < range.Size(); ++i) {
      if (range.At(i) == 0) continue;
      if (members.emplace_back(Hear(range.slru, range.At(i))).Empty()) return {};
    }
    return members;
  }

 private:
  EntryValue Hear(Slru slru, WideEntry entry) {
    const EntryValue in_file = files_.Get(slru, entry);
    const Claim claim = evidence_.wal().Of(slru, entry);
    const EntryValue value = claim.IsFinal() ? claim.Value() : in_file;
    if (!value.Empty() && value == in_file) {
      Credit(PathOf(PageHolding(slru, entry).segment, view_.data.version));
    }
    if (claim.IsFinal()) Credit(evidence_.sources().at(claim.source).name);
    answer_.damaged |= claim.strength == Strength::kBinding && value != in_file;
    return value;
  }

  void Credit(const std::string& source) {
    if (std::ranges::count(answer_.sources, source) == 0) answer_.sources.push_back(source);
  }

  const Evidence& evidence_;
  const ClusterView& view_;
  MultixactFiles files_;
  MultixactExplanation& answer_;
};

}  // namespace

void ConsultWal(const ClusterView& view, const OutsideWishes& wishes, const Meter& meter,
                Explanation& answer) {
  const Outside outside = OpenOutside(view, wishes);
  WalDepth depth;
  if (answer.in_reach) depth.Include(view.control, Slru::kXact, answer.xid);
  AddWalsAccount(Evidence(view, outside, WalAsFarAs(depth), meter), answer);
}

Entry ParseMultixact(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  std::string_view number = text.substr(std::min(text.size(), text.find_first_not_of(kSpace)));
  number = number.substr(0, number.find_last_not_of(kSpace) + 1);
  if (const std::optional<Entry> multixact = ParseNumber<Entry>(number)) return *multixact;
  throw Problem(fmt::format("{:?} is not a multixact ID", text), "",
                "Give a decimal number of 32 bits, as in a row's xmax.", Problem::Kind::kUsage);
}

MultixactExplanation ExplainMultixact(const ClusterView& view, const StoreOpener& open_store,
                                      const OutsideWishes& wishes, const Meter& meter,
                                      Entry multixact) {
  const ControlFile& control = view.control;
  const Outside outside = OpenOutside(view, wishes);
  const Slru offsets = OffsetsSlru(view.data.version);
  MultixactExplanation answer{multixact, "unknown", PageHolding(offsets, multixact)};
  const auto by_counters = [&](std::string_view status, std::string note) {
    return MultixactExplanation{.multixact = multixact,
                                .status = status,
                                .page = answer.page,
                                .sources = {kControlFilePath},
                                .notes = {std::move(note)}};
  };
  if (multixact == 0) return by_counters("invalid", "Multixact 0 stands for none.");
  if (Precedes(multixact, control.oldest_multixact)) {
    return by_counters("too old", fmt::format("It is older than the oldest multixact kept, {}.",
                                              control.oldest_multixact));
  }
  WalDepth depth;
  depth.Include(control, offsets, multixact);
  std::optional<Evidence> evidence(std::in_place, view, outside, WalAsFarAs(depth), meter);
  const Entry next = evidence->wal().Next(offsets);
  if (!Precedes(multixact, next) && evidence->UnusedFrom()) {
    return by_counters(
        "future",
        fmt::format("The next multixact is {}. A row that names this one is damaged.", next));
  }
  const std::vector<EntryValue> members = MultixactExplainer(*evidence, answer).Members();
  if (members.empty()) {
    // One that a crash cut off has no record, and no row names it.
    answer.damaged = evidence->wal().IsSettled(offsets, multixact) &&
                     !evidence->wal().Of(offsets, multixact).Proves();
    answer.notes.emplace_back("Neither a sound page nor the WAL at hand has all its members.");
  } else {
    answer.status = "known";
  }
  if (answer.damaged) {
    answer.notes.push_back(
        fmt::format("The files are damaged there. Stop the server, and run \"{}\".",
                    RepairInvocation(view.data)));
  }

  // A member's commit follows the multixact, but its start may lie further back.
  for (const EntryValue member : members)
    depth.Include(control, Slru::kXact, static_cast<Xid>(member.main));
  if (!members.empty()) evidence.emplace(view, outside, WalAsFarAs(depth), meter);
  for (const EntryValue member : members) {
    answer.members.push_back(
        {NameOfMode(member.extra), Explain(view, open_store, {static_cast<Xid>(member.main)})});
    AddWalsAccount(*evidence, answer.members.back().transaction);
  }
  return answer;
}

}  // namespace clogfs
