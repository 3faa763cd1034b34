#include "clogengine/audit/judge/judge.h"

#include <fmt/format.h>

#include <thread>

#include "clogengine/audit/cluster/undo_folder.h"
#include "clogengine/audit/judge/counter_rules.h"
#include "clogengine/audit/judge/directories.h"
#include "clogengine/audit/judge/references.h"
#include "clogengine/audit/judge/row_rules.h"
#include "clogengine/pg/wal/wal_layout.h"

namespace clogfs {
namespace {

PageSet AllPagesOf(SegmentId segment) {
  return FirstPages(PageHolding(segment.slru, EntriesOf(segment).last).page + 1);
}

// What lies before the oldest entry is counted only if it is known.
Tally TallyOf(const SegmentCase& of, const Rebuilt& rebuilt) {
  std::array<uint64_t, 256> counts{};
  for (uint32_t i = 0; i < rebuilt.bases.size() && rebuilt.rewritten.any(); ++i) {
    counts[rebuilt.bases[i]] += rebuilt.rewritten[i / EntriesPerPage(of.segment.slru)] &&
                                (i >= of.live_from || rebuilt.bases[i] < kAsInTheFile);
  }
  Tally tally{
      {}, rebuilt.withheld, counts[kAsInTheFile], counts[kUnknownBasis] + counts[kDoubtedBasis]};
  for (Basis source = 0; source < kAsInTheFile; ++source) {
    if (counts[source] > 0) tally.by_source[source] = counts[source];
  }
  return tally;
}

// The words may have counts that a server changes.
auto ErrorsOf(const Verdicts& verdicts) {
  std::vector<std::tuple<FindingKind, std::string, std::optional<Verdict>>> errors;
  for (const Finding& one : verdicts.findings) {
    if (one.IsError()) errors.emplace_back(one.kind, one.file, one.verdict);
  }
  return errors;
}

}  // namespace

Judge::Judge(ClusterView view, JudgeOptions options)
    : view_(std::move(view)),
      options_(std::move(options)),
      bounds_(FindBounds(view_)),
      evidence_(view_, bounds_, options_.evidence),
      needs_(bounds_, evidence_, evidence_.rows(), evidence_.scratch(), options_.needs) {}

const Verdicts& Judge::JudgeForAStart() {
  if (!IsQuick()) ReadAll();
  if (IsQuick() || evidence_.coverage().Has(Unseen::kOutOfTime)) {
    for (const Slru slru : SlrusOf(view_.data.version)) JudgeFilesOf(slru);
  } else {
    JudgeSlrus();
    verdicts_.rows = JudgeRows(view_, bounds_, evidence_, needs_, verdicts_, {});
  }
  std::erase_if(verdicts_.findings, [](const Finding& one) { return !one.verdict; });
  JudgeUndoFolder();
  JudgeControlFile();
  verdicts_.coverage = evidence_.coverage();
  Arrange(verdicts_.findings);
  return verdicts_;
}

void Judge::ReadAll() {
  for (const Slru slru : {Slru::kXact, OffsetsSlru(view_.data.version)})
    evidence_.ReadWalFor(slru, bounds_.Of(slru).oldest);
  evidence_.ReadRows();
}

// The multixacts lead to XIDs, so they are judged first. They are shown last.
void Judge::JudgeSlrus() {
  const PostgresVersion version = view_.data.version;
  std::vector<Finding>& findings = verdicts_.findings;
  const auto of_multixacts = std::ssize(findings);
  JudgeSlru(OffsetsSlru(version));
  JudgeSlru(MembersSlru(version));
  const auto of_xids = std::ssize(findings);
  JudgeSlru(Slru::kXact);
  if (version >= kPostgres95) JudgeSlru(Slru::kCommitTs);
  std::rotate(findings.begin() + of_multixacts, findings.begin() + of_xids, findings.end());
  std::ranges::sort(verdicts_.segments, {}, &SegmentVerdict::segment);
}

const Verdicts& Judge::JudgeCluster() {
  verdicts_.findings = JudgeDirectories(view_);
  JudgeUndoFolder();
  if (!IsQuick()) ReadAll();
  JudgeOwnWal();
  JudgeControlFile();
  JudgeAgeOfTables();
  JudgeSlrus();
  std::ranges::move(JudgeReferences(view_, bounds_, evidence_),
                    std::back_inserter(verdicts_.findings));
  if (!IsQuick())
    verdicts_.rows = JudgeRows(view_, bounds_, evidence_, needs_, verdicts_, options_.asked);
  const bool has_wrong_counters =
      std::ranges::count(verdicts_.findings, FindingKind::kWrongCounters, &Finding::kind) > 0;
  for (const AffectedRelation& one : verdicts_.rows.affected) {
    if (one.damaged.rows == 0 || has_wrong_counters) continue;
    verdicts_.findings.push_back(Describe(
        FindingKind::kDamagedRows, one.table.file, view_.data,
        fmt::format("{} has {} whose transaction or multixact is yet to come, is gone, or should "
                    "have been frozen: {}{}{}",
                    one.table.Text(), Counted(one.damaged.rows, "row"), one.damaged.Text(),
                    one.other_cause.empty() ? "" : ". But ", one.other_cause)));
  }
  verdicts_.is_blocked = verdicts_.tally.needed > 0 && !options_.needs.assume;
  verdicts_.lacks_multixacts = needs_.any_undecided_multixact();
  Conclude();
  // A table that was not read may have the very row that shows a blank page to be damage.
  const bool has_blanks =
      std::ranges::count(verdicts_.findings, FindingKind::kBlank, &Finding::kind) > 0;
  for (const Unseen& one : verdicts_.coverage.unseen) {
    const Unseen::Cause cause = has_blanks ? one.but_for_replay.value_or(one.cause) : one.cause;
    const FindingKind kind = cause == Unseen::kMissingTable      ? FindingKind::kMissingTable
                             : cause == Unseen::kUnreadableTable ? FindingKind::kUnreadableTable
                             : cause == Unseen::kFailedSource    ? FindingKind::kFailedSource
                                                                 : FindingKind::kUnread;
    const char* stake = cause == one.cause
                            ? ""
                            : ". Without it, clogfs cannot tell whether a page of zeros is damage";
    verdicts_.findings.push_back(Describe(kind, one.file, view_.data, one.message + stake));
  }
  Arrange(verdicts_.findings);
  return verdicts_;
}

void Judge::Conclude() {
  verdicts_.sources = evidence_.Conclude();
  verdicts_.coverage = evidence_.coverage();
  verdicts_.coverage.why_unverified = view_.survey->WhyUnverified();
  verdicts_.coverage.unverified_entries = needs_.unverified_entries();
}

void Judge::Add(const Verdict& verdict) {
  if (verdict.pages.any()) verdicts_.findings.push_back(Describe(verdict, view_));
}

// A standby or a backup may fetch its WAL from elsewhere.
void Judge::JudgeOwnWal() {
  const std::string folder = wal::Folder(view_.data.version);
  const bool has_it = IsQuick() ? bounds_.wal_has_checkpoint : evidence_.chain().has_redo;
  if (has_it || view_.server_runs || bounds_.start.may_stop_early ||
      view_.data.version < kPostgres95 ||
      std::ranges::count(verdicts_.findings, folder, &Finding::file) > 0)
    return;
  verdicts_.findings.push_back(
      Describe(FindingKind::kLostWal, folder, view_.data, wal::LocationText(bounds_.start.redo)));
}

// It comes first, since the rest is judged by those counters.
void Judge::JudgeControlFile() {
  RowsSay rows =
      !IsQuick() && evidence_.coverage().has_read_rows ? RowsSay::kWithin : RowsSay::kNothing;
  for (size_t i = 0; rows == RowsSay::kWithin && i < evidence_.tables().all().size(); ++i) {
    const RowEvidence::Spans& spans = evidence_.rows().SpansOf(i);
    if (std::max(spans.xids.newest, spans.multixacts.newest) >= 0) rows = RowsSay::kAhead;
  }
  Budget budget{.meter = options_.evidence.meter};
  if (options_.evidence.time)
    budget.deadline = std::chrono::steady_clock::now() + *options_.evidence.time;
  if (std::optional<Finding> wrong = JudgeCounters(view_, bounds_, rows, budget))
    verdicts_.findings.insert(verdicts_.findings.begin(), std::move(*wrong));
}

// A server writes a table's page only once the WAL has its changes.
void Judge::JudgeAgeOfTables() {
  if (!evidence_.coverage().has_read_rows || !evidence_.UnusedFrom()) return;
  const WalLocation end = bounds_.shut_down ? view_.control.checkpoint : evidence_.chain().end;
  const std::vector<Table>& tables = evidence_.tables().all();
  for (size_t i = tables.size(); i-- > 0;) {
    const WalLocation changed_at = evidence_.rows().SpansOf(i).last_change;
    if (!tables[i].IsListed() || !tables[i].logged || changed_at <= end) continue;
    return verdicts_.findings.push_back(
        Describe(FindingKind::kOldWal, wal::Folder(view_.data.version), view_.data,
                 fmt::format("they end at {}, and {} was changed at {}", wal::LocationText(end),
                             tables[i].Text(), wal::LocationText(changed_at))));
  }
}

void Judge::JudgeUndoFolder() {
  const UndoFolder undo(view_.folder->OpenDirectory("global/."), view_.data.version);
  try {
    const RepairProgress progress = undo.Progress();
    if (progress != RepairProgress::kRepairing && progress != RepairProgress::kUndoing) return;
    verdicts_.findings.push_back(Describe(progress == RepairProgress::kUndoing
                                              ? FindingKind::kUnfinishedUndo
                                              : FindingKind::kUnfinishedRepair,
                                          "global/" + undo.Path(), view_.data));
  } catch (const std::system_error& error) {
    evidence_.coverage().Add(
        {Unseen::kUnusedFile, "global",
         std::string("cannot tell whether a repair is unfinished: ") + error.what()});
  }
}

Judge::JudgedFiles& Judge::JudgeFilesOf(Slru slru) {
  if (files_.contains(slru)) return files_[slru];
  JudgedFiles& files = files_[slru];
  files.facts =
      SurveySlru(view_, slru, options_.evidence.meter, verdicts_.findings, evidence_.coverage());
  for (const Verdict& verdict :
       files.facts ? JudgeFiles(slru, *files.facts, bounds_, evidence_) : std::vector<Verdict>()) {
    Add(verdict);
    if (verdict.kind == FindingKind::kBlank) {
      files.suspicions[verdict.segment.number].blank |= verdict.pages;
    } else if (SeverityOf(verdict.kind) != Severity::kError) {
      files.excuses.push_back(verdict);
    } else {
      files.suspicions[verdict.segment.number].damaged |=
          verdict.kind == FindingKind::kCondemned ? 0 : verdict.pages;
    }
  }
  return files;
}

PageSet Judge::Excused(SegmentId segment, FindingKind kind) {
  PageSet pages;
  for (const Verdict& one : files_.at(segment.slru).excuses) {
    if (one.kind == kind) pages |= one.PagesOf(segment);
  }
  return pages;
}

void Judge::Want(GivenXid given) {
  const auto [segment, page] = PageHolding(Slru::kXact, given.xid);
  const Bytes byte = view_.survey->Read(segment, given.xid / 4 % kSegmentBytes, 1);
  evidence_.Recent();
  if (given.xid < kFirstNormalXid || !bounds_.HasPlace(given) ||
      !Precedes(given.xid, evidence_.FutureFrom(Slru::kXact))) {
    verdicts_.findings.push_back(
        Describe(FindingKind::kNotInUse, PathOf(segment, view_.data.version), view_.data,
                 fmt::format("XID {} has no place in the files now", bounds_.FullXid(given))));
  } else if (GetEntry(Slru::kXact, byte, given.xid % 4).Empty()) {
    Want(segment, FirstPages(page + 1));
  }
}

void Judge::Want(SegmentId segment, PageSet pages) {
  JudgedFiles& files = files_.at(segment.slru);
  const SlruBounds& of = bounds_.Of(segment.slru);
  const SegmentFacts facts = view_.survey->InspectOne(segment);
  const std::string file = PathOf(segment, view_.data.version);
  if (!facts.Exists() && facts.recorded.none() && of.NeededOf(segment).none() &&
      !Precedes(segment.slru, EntriesOf(segment).first, of.next)) {
    return verdicts_.findings.push_back(Describe(FindingKind::kNotInUse, file, view_.data,
                                                 fmt::format("{:?} is not in use yet", file)));
  }
  Suspicion& suspicion = files.suspicions[segment.number];
  suspicion.is_named = facts.Exists();
  suspicion.is_removed |=
      !facts.Exists() && suspicion.damaged.none() &&
      (of.NeededOf(segment) & ~Excused(segment, FindingKind::kTruncated)).none();
  const PageSet absent =
      (suspicion.is_removed ? AllPagesOf(segment) : pages & of.NeededOf(segment)) &
      ~facts.Present() & ~suspicion.damaged;
  suspicion.damaged |= absent;
  Add({suspicion.is_removed ? FindingKind::kRemoved
       : facts.Exists()     ? FindingKind::kShort
                            : FindingKind::kMissing,
       segment, absent});
}

void Judge::JudgeSlru(Slru slru) {
  // Only sound offsets tell which members must exist.
  SlruBounds& of = bounds_.slrus.at(slru);
  if (IsMembers(slru) && needs_.oldest_member() &&
      (needs_.oldest_member() != of.oldest_in_use || of.oldest == of.next)) {
    of = BoundsOf(bounds_.control, slru, *needs_.oldest_member());
  }
  JudgedFiles& files = JudgeFilesOf(slru);
  if (!files.facts || (IsQuick() && !options_.for_repair)) return;
  for (const GivenXid given : slru == Slru::kXact ? options_.wanted.xids : std::vector<GivenXid>())
    Want(given);
  for (const SegmentId segment : options_.wanted.segments) {
    if (segment.slru == slru) Want(segment, AllPagesOf(segment));
  }

  std::vector<SegmentNumber> numbers;
  for (const auto& [number, suspicion] : files.suspicions) {
    if (!IsQuick()) evidence_.ReadWalFor(slru, EntriesOf({slru, number}).first);
    if (of.NeededOf({slru, number}).none()) numbers.push_back(number);
  }
  // Against the clock, only the multixacts are gone through, since they lead rows to other entries.
  const bool takes_all = !IsQuick() && !(options_.evidence.time && HoldsXids(slru));
  for (const NeededSegment& one : of.needed) {
    if (takes_all || files.suspicions.contains(one.number) || !files.facts->contains(one.number))
      numbers.push_back(one.number);
  }
  // The first commit time moves neither bound, so no page is needed for it.
  if (slru == Slru::kCommitTs && numbers.empty() && of.oldest != 0)
    numbers.push_back(PageHolding(slru, of.oldest).segment.number);
  for (size_t done = 1; done <= numbers.size(); ++done) {
    Record(JudgeSegment({slru, numbers[numbers.size() - done]}));
    if (options_.evidence.meter)
      options_.evidence.meter(SlruPath(slru, view_.data.version), done * kSegmentBytes,
                              numbers.size() * kSegmentBytes);
  }
  needs_.Finish(slru);
}

JudgedSegment Judge::JudgeSegment(SegmentId segment) {
  const Slru slru = segment.slru;
  const SlruBounds& bounds = bounds_.Of(slru);
  const EntryRange entries = EntriesOf(segment);
  PageSet needed = bounds.NeededOf(segment);
  const PageId oldest = PageHolding(slru, bounds.oldest);
  if (slru == Slru::kCommitTs && bounds.oldest != 0 && oldest.segment == segment)
    needed.set(oldest.page);
  JudgedSegment judged{{segment}};
  SegmentCase& of = judged.of;

  SegmentFacts facts;
  Suspicion suspicion;
  PageSet unsettled;
  if (const auto files = files_.find(slru); files == files_.end()) {
    facts = view_.survey->InspectOne(segment);
  } else if (const std::optional<SegmentsFacts>& found = files->second.facts) {
    if (found->contains(segment.number)) facts = found->at(segment.number);
    if (files->second.suspicions.contains(segment.number))
      suspicion = files->second.suspicions[segment.number];
    suspicion.skipped = Excused(segment, FindingKind::kSkipped);
    unsettled = Excused(segment, FindingKind::kUnsettled);
  }
  const bool is_told_of = evidence_.wal().MayKnow(slru, entries) ||
                          !evidence_.BackupsOf(segment).empty() ||
                          (slru == Slru::kXact && needs_.MayNeed(segment));
  const bool is_suspect =
      (suspicion.damaged | suspicion.blank | suspicion.skipped | facts.condemned).any() ||
      suspicion.is_named;
  if (facts.Exists() && (!S_ISREG(facts.file.mode) || facts.file.error != 0)) return judged;
  if (!is_told_of && !is_suspect && !needs_.MayNeed(segment)) return judged;

  of.content = ReadSegment(view_, segment, facts);
  of.readable = FirstPages(of.content.size() / kPageBytes);
  judged.restoration =
      RestoreFromCopies(of, facts, suspicion, evidence_, options_.evidence.allow_stale);
  judged.verdicts = {{FindingKind::kStale, segment, judged.restoration.fuller},
                     {FindingKind::kDoubtedCopy, segment, judged.restoration.conflicting}};
  if (IsQuick() || (!is_told_of && !needs_.MayNeed(segment) && (of.lost | of.suspected).none()))
    return judged;

  // Recovery stops at a page that a file is too short for, though it reads none as zeros. After
  // the newest commit time, there are those of transactions that are yet to commit.
  const PageSet present = FirstPages(of.content.size() / kPageBytes);
  const PageId last = PageHolding(slru, bounds.next - 1);
  if (slru == Slru::kCommitTs && (of.lost & ~present).any()) {
    of.lost |=
        (last.segment == segment ? FirstPages(last.page + 1) : AllPagesOf(segment)) & ~present;
  }
  const PageSet gap =
      is_told_of && slru != Slru::kCommitTs ? needed & suspicion.skipped : PageSet();
  of.in_use = ((((needed | of.suspected) & present) | gap) & ~unsettled) | of.lost;
  // Only a segment that lies wholly before the oldest entry is wanted back for such entries.
  const bool wants_older = suspicion.is_removed && oldest.segment != segment;
  if (!wants_older &&
      Steps(slru, entries.first, bounds.next) > Steps(slru, bounds.oldest, bounds.next)) {
    of.live_from = std::min<uint64_t>(Steps(slru, entries.first, bounds.oldest), UINT32_MAX);
  }
  if (of.in_use.none()) return judged;
  const Rebuilt& rebuilt = judged.rebuilt =
      Rebuild(of, bounds_, evidence_, options_.evidence.allow_stale);
  const PageSet unnamed = ~(judged.restoration.pages | judged.restoration.fuller);
  // The copy may be of a future that a restore has discarded, so it only raises a doubt.
  PageSet& in_a_copy = of.fuller_in_a_copy;
  for (const PageNumber page : Numbers(rebuilt.silent & unnamed)) {
    const auto copy = evidence_.FullerCopyOf({segment, page}, PageOf(of.content, page));
    in_a_copy[page] = copy && !copy->conflicts;
  }
  for (const auto& [kind, pages] :
       {std::pair{FindingKind::kStale, rebuilt.stale},
        {FindingKind::kContradicted, rebuilt.contradicted},
        {FindingKind::kDoubtedOutcome, rebuilt.doubted_outcomes},
        {FindingKind::kDoubtedZeros, rebuilt.doubted_zeros},
        {FindingKind::kFullerCopy, in_a_copy},
        {FindingKind::kUnsureZeros, rebuilt.silent & ~in_a_copy},
        {FindingKind::kUnsureTimes, rebuilt.unsure & ~rebuilt.rewritten}}) {
    judged.verdicts.push_back({kind, segment, pages & unnamed});
  }
  return judged;
}

void Judge::Record(JudgedSegment judged) {
  auto& [of, restoration, rebuilt, verdicts] = judged;
  SegmentVerdict verdict{of.segment, restoration,       of.lost,
                         {},         rebuilt.rewritten, TallyOf(of, rebuilt)};
  needs_.Take(of, rebuilt, verdict);
  // Zeros in place of what VACUUM removed would only hide the cause of an error.
  const bool is_pointless = rebuilt.rewritten.any() &&
                            files_.at(of.segment.slru).suspicions[of.segment.number].is_removed &&
                            verdict.tally.by_source.empty() && verdict.tally.needed == 0;
  if (rebuilt.rewritten.any() && !is_pointless) {
    FitEnd(of.segment, rebuilt.content);
    for (PageNumber page = 0; page < kPagesPerSegment; ++page)
      verdict.rebuilt[page] = PageOf(rebuilt.content, page) != PageOf(of.content, page);
  }
  if (options_.for_repair && verdict.rebuilt.any()) {
    const auto [block, size] = images_[of.segment] = {
        evidence_.scratch().Allocate(rebuilt.content.size()), rebuilt.content.size()};
    rebuilt.content.copy(evidence_.scratch().Use(block), size);
  }
  for (const Verdict& one : verdicts) Add(one);
  Add({FindingKind::kHinted, of.segment, verdict.hinted});
  std::ranges::copy(rebuilt.disagreements, std::back_inserter(verdicts_.disagreements));
  verdicts_.tally.Add(verdict.tally);
  if ((restoration.pages | of.lost | verdict.rewritten | verdict.hinted).any())
    verdicts_.segments.push_back(std::move(verdict));
}

// For the newest file.
void Judge::FitEnd(SegmentId segment, Bytes& content) const {
  const Slru slru = segment.slru;
  const WideEntry next = bounds_.Of(slru).next;
  const PageId last = PageHolding(slru, next - 1);
  if (last.segment != segment) return;
  const size_t size = (last.page + 1) * kPageBytes;
  // What dd made too much would go on showing that the file was made up.
  if (slru == Slru::kXact && evidence_.UnusedFrom() && content.size() > size) {
    const PageId end{segment, PagesIn(content.size()) - 1};
    const ByteView page = PageOf(content, end.page);
    if ((IsOneByteRepeated(page) || !IsPossible(end, page)) &&
        !Precedes(EntriesOn(end).last, *evidence_.UnusedFrom()))
      content.resize(size);
  }
  // From 14, a multixact also begins the page of the next.
  if (IsOffsets(slru) && view_.data.version >= kPostgres14 && content.size() == size &&
      PageHolding(slru, next) == PageId{segment, last.page + 1}) {
    content.resize(size + kPageBytes);
    PutEntry(slru, content, next - EntriesOf(segment).first, {bounds_.control.next_member});
  }
}

Bytes Judge::ImageOf(SegmentId segment) {
  const auto kept = images_.find(segment);
  if (kept == images_.end()) return JudgeSegment(segment).of.content;
  return {evidence_.scratch().Use(kept->second.first), kept->second.second};
}

EntryVerdict Judge::JudgeEntry(Slru slru, WideEntry entry) {
  const auto [segment, page] = PageHolding(slru, entry);
  const uint32_t index = Wrapped(slru, entry) % EntriesPerSegment(slru);
  evidence_.ReadWalFor(slru, entry);
  const Claim claim = evidence_.ClaimFor(slru, entry);
  if (!last_asked_ || last_asked_->first != evidence_.chain().start ||
      last_asked_->second.of.segment != segment) {
    // The other files, and the rows, are read only if they can make a difference.
    const SegmentFacts facts = view_.survey->InspectOne(segment);
    const PageSet needed = bounds_.Of(slru).NeededOf(segment);
    const Bytes native = ReadSegment(view_, segment, facts);
    const bool is_empty = GetEntry(slru, native, index).Empty() || facts.Unsound()[page];
    if (slru == Slru::kXact && is_empty && needed[page] && !claim.IsFinal() &&
        bounds_.IsSettled(slru, entry) && !evidence_.IsPrepared(entry))
      evidence_.ReadRows();
    if (facts.file.error != 0 || (facts.damaged | facts.Unsound() | facts.blank |
                                  facts.sub_committed | (needed & ~facts.Present()))
                                     .any())
      JudgeFilesOf(slru);
    JudgedSegment judged = JudgeSegment(segment);
    // With nothing for or against it, the file stands.
    if (judged.of.content.empty())
      judged.of = {.content = native,
                   .lost = judged.of.lost,
                   .readable = FirstPages(native.size() / kPageBytes)};
    last_asked_.emplace(evidence_.chain().start, std::move(judged));
    Conclude();
  }
  const auto& [of, restoration, rebuilt, verdicts] = last_asked_->second;

  std::vector<Finding> findings = verdicts_.findings;
  for (const Verdict& one : verdicts) {
    if (one.pages[page]) findings.push_back(Describe(one, view_));
  }
  Arrange(findings);
  const auto finding =
      std::ranges::find_if(findings, [&, segment = segment, page = page](const Finding& one) {
        return one.verdict
                   ? one.verdict->PagesOf(segment)[page]
                   : one.IsError() && PathOf(segment, view_.data.version).starts_with(one.file);
      });
  EntryVerdict answer{.finding =
                          finding != findings.end() ? std::optional(*finding) : std::nullopt};
  const bool is_there = of.content.size() > page * kPageBytes &&
                        (of.readable | restoration.pages)[page] && !of.lost[page];
  if (is_there && !restoration.pages[page]) answer.in_file = GetEntry(slru, of.content, index);
  const Basis basis = index < rebuilt.bases.size() ? rebuilt.bases[index] : kUnusedBasis;
  if (claim.IsFinal() || basis < kAsInTheFile) {
    answer.value = claim.IsFinal() ? claim.Value() : GetEntry(slru, rebuilt.content, index);
    answer.proof = verdicts_.sources.at(claim.IsFinal() ? claim.source : basis).name;
  } else if (is_there && basis != kUnknownBasis && basis != kDoubtedBasis) {
    answer.value = GetEntry(slru, rebuilt.bases.empty() ? of.content : rebuilt.content, index);
    if (!answer.in_file) answer.proof = restoration.sources.front();
  }
  return answer;
}

std::unique_ptr<Judge> JudgeUntilSure(const std::function<ClusterView()>& look,
                                      const JudgeOptions& options) {
  constexpr int kMostLooks = 4;
  // Time for the server to finish removing what it had begun to.
  constexpr std::chrono::milliseconds kPause(250);
  auto judge = std::make_unique<Judge>(look(), options);
  auto errors = ErrorsOf(judge->JudgeCluster());
  for (int looks = 1; looks < kMostLooks && !errors.empty(); ++looks) {
    const ClusterView& last = judge->view();
    if (last.server_runs) std::this_thread::sleep_for(kPause);
    ClusterView view = look();
    if (!last.server_runs && !view.server_runs && last.mounted == view.mounted &&
        last.control.checkpoint == view.control.checkpoint)
      break;
    judge.reset();
    judge = std::make_unique<Judge>(std::move(view), options);
    if (std::exchange(errors, ErrorsOf(judge->JudgeCluster())) == errors) break;
  }
  return judge;
}

}  // namespace clogfs
