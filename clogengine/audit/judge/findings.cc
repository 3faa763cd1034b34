#include "clogengine/audit/judge/findings.h"

#include <fmt/format.h>

namespace clogfs {
namespace {

using enum FindingKind;
using enum Severity;

struct FindingRow {
  FindingKind kind;
  const char* name;
  Severity severity;
  const char* words;
  const char* hint;
};

constexpr const char* kRebuild =
    "Keep the server stopped, and do not make the file up with dd. \"{repair}\" shows what the "
    "WAL, "
    "the rows and older copies can rebuild. Give it any backup or standby with --from.";
constexpr const char* kDecide =
    "Keep the server stopped. \"{repair}\" lists the rows. Give it more evidence with --from or "
    "--restore-command, or decide with --unknown.";

constexpr std::array kFindings = std::to_array<FindingRow>({
    {kMissing, "missing", kError, "{file} is missing", kRebuild},
    {kShort, "short", kError, "{file} is too short, and lacks {what}", kRebuild},
    {kChecksum, "checksum", kError, "{file} has the wrong checksum in {what}", kRebuild},
    {kDisputed, "checksum", kError, "{file} differs from clogfs's copy, in {what}",
     "Either could be right. If you put this file there on purpose, keep it with \"{bare_repair} "
     "--accept --apply\". If not, \"{repair} --apply\" puts the copy back."},
    {kImpossible, "impossible", kError, "{file} has contents that no server writes, in {what}",
     kRebuild},
    {kZeroed, "zeroed", kError,
     "{file} has only zeros where entries are known to have been, in {what}", kRebuild},
    {kCondemned, "condemned", kError, "{file} was damaged when clogfs went on with it, in {what}",
     "It may look sound now, since the server may have written on it. \"{repair}\" shows whether "
     "an "
     "older copy or the trash has it. If not, take the file from a backup, or run \"{bare_repair} "
     "--accept --apply\" to live with it."},
    {kStale, "stale", kError, "{file} lacks entries that it must have, in {what}", kRebuild},
    {kContradicted, "contradicted", kError, "{file} has entries that are wrong, in {what}",
     kRebuild},
    {kHinted, "hinted", kError, "{file} is contradicted by the hint bits of rows, in {what}",
     "A server has read a wrong page, now or earlier. Stop it. \"{repair}\" shows the choices, and "
     "what each loses."},
    {kDoubtedOutcome, "doubtful", kError,
     "cannot tell whether {file} is wrong or the end of the WAL is lost: the WAL leaves open a "
     "transaction that has ended in {what}",
     kDecide},
    {kDoubtedZeros, "doubtful", kError,
     "cannot tell whether {file} has lost outcomes: rows need it, and it has none in {what}",
     kDecide},
    {kDoubtedCopy, "doubtful", kError,
     "cannot tell whether {file} is an old one: an older copy has entries that are missing from "
     "{what}",
     "The copy disagrees with it elsewhere, or is of another timeline, so clogfs takes neither "
     "side. "
     "Take the file from a backup."},
    {kFullerCopy, "doubtful", kError,
     "cannot tell whether {file} is an old one: rows look for outcomes that it lacks, and clogfs's "
     "copy has more, in {what}",
     "Keep the server stopped. \"{repair} --segment {cure} --apply\" takes them from the copy. If "
     "you restored the whole cluster to an earlier time, the copy is of what you gave up. Then the "
     "file is right, and this ends once the server has read those rows."},
    {kRemoved, "missing", kError, "clogfs has no copy of {file}, which VACUUM removed",
     "{cure}If the error comes from reading a table, name a backup with --from. clogfs guesses no "
     "status."},
    {kBlank, "blank", kWarning, "{file} has only zeros in {what}",
     "pg_resetwal leaves such pages, and so does a crash in a huge transaction. So does damage: "
     "\"{repair}\" reads the WAL, the rows and older copies to find out."},
    {kUnconfirmed, "unconfirmed", kWarning,
     "{file} is gone, and VACUUM may have removed it since the last checkpoint",
     "Check again after the server's next checkpoint, which settles it."},
    {kSkipped, "skipped", kWarning, "{file} seems never to have been written",
     "pg_resetwal and pg_upgrade leave such gaps, which do no harm. If neither was ever run here, "
     "pages were lost. \"{repair}\" shows whether an older copy or the trash has them. If not, "
     "take "
     "them from a backup."},
    {kUnsureTimes, "unsure", kWarning,
     "cannot tell whether {file} is an old one: it lacks commit times that the WAL has, in {what}",
     "A server can leave them out too. No row is at stake. \"{repair} --segment {cure}\" puts them "
     "in."},
    {kUnsureZeros, "unsure", kWarning,
     "cannot tell whether {file} is an old one: rows look for outcomes that it lacks, in {what}",
     "A crash leaves such rows too, until they are read. If the file may have been replaced, keep "
     "the server stopped: "
     "\"{repair} --segment {cure}\", with any backup or archive, shows which rows are at stake."},
    {kUnsettled, "unsettled", kNote, "{file} awaits recovery, in {what}",
     "That is normal in a backup and after a power cut. The WAL has those changes. After a crash, "
     "start the server through clogfs, which checks these pages against the copy."},
    {kTruncated, "truncated", kNote,
     "{file} was removed by VACUUM, which pg_control does not show yet", "Nothing needs doing."},

    {kMissingFolder, "missing", kError, "{file} is missing: the whole directory",
     "The server needs it. \"{repair} --apply\" makes it."},
    {kLostFolder, "missing", kError, "{file} is missing: the whole directory",
     "An empty one will not do. Find where it went, or take it from a backup."},
    {kBrokenLink, "missing", kError, "{file} is a symbolic link to a folder that is not there",
     "Mount the filesystem that it leads to, or mend the link, and check again."},
    {kWrongType, "unreadable", kError, "{file} is not a {what}", "Move it away, and check again."},
    {kUnreadable, "unreadable", kError, "{file} cannot be read: {what}",
     "Look at the kernel's log. If the disk is failing, move the cluster to another first."},
    {kPermissions, "permissions", kError, "{file} {what}",
     "It is a matter of permissions. Run: {cure}"},
    {kAbsentFolder, "absent", kNote, "{file} is missing: the whole directory",
     "The server makes it when it starts."},
    {kStray, "stray", kNote, "{file} {what}",
     "It does no harm, and clogfs passes it through unprotected."},
    {kLinkedSegment, "stray", kNote, "{file} is a symbolic link",
     "clogfs neither checks nor protects what it leads to. Put the file itself here."},

    {kUnfinishedRepair, "unfinished", kError,
     "a repair was cut off, so a transaction may be half there",
     "Keep the server stopped. \"{repair} --apply\", with the same sources, finishes it, and "
     "\"{bare_repair} --undo --apply\" reverses it."},
    {kUnfinishedUndo, "unfinished", kError,
     "the undo of a repair was cut off, so a transaction may be half there",
     "Keep the server stopped. \"{bare_repair} --undo --apply\" finishes it."},
    {kLostWal, "missing", kError, "{file} lacks the WAL from {what} on, so the server cannot start",
     "Do not run pg_resetwal. \"{repair}\" shows the cure. Give it the archive, a standby or a "
     "backup, with --from or --restore-command."},
    {kWrongCounters, "counters", kError, "{file} has counters that would destroy rows: {what}",
     "Do not start the server. \"{repair} --apply\" sets them."},
    {kOldWal, "outdated", kError, "{file} and pg_control are older than the tables: {what}",
     "Do not start the server, which would give out used XIDs again. The parts are of different "
     "moments, as from snapshots that were not taken together, or a link leads to another "
     "cluster's tables. Put back parts that belong together, or restore a backup."},
    {kMissingTable, "missing", kError, "{what}",
     "Mount the filesystem that has it, or take it from a backup. Until then nothing tells which "
     "entries its rows need."},
    {kUnreadableTable, "unreadable", kError, "{what}",
     "Mend its permissions, or take it from a backup. Until then nothing tells which entries its "
     "rows need."},
    {kFailedSource, "source", kError, "{what}", "Mend that, or leave the source out."},
    {kUnread, "unread", kWarning, "{what}",
     "Nothing was checked against it. For WAL, look for a better copy of that file. For a table, "
     "check again after a CHECKPOINT, or after recovery."},
    {kDamagedRows, "rows", kError, "{what}",
     "\"{impact}\" lists those rows, and how to mend them."},
    {kNotInUse, "missing", kError, "{what}",
     "Check the number. If a row refers to it, the row is damaged: restore its table."},
    {kStranded, "stranded", kError, "{file} is the prepared transaction of {what}",
     "That transaction ended long ago, and its file was left behind or restored by mistake. The "
     "server cannot start with it. Move it out of the data directory."},
    {kTableBehind, "behind", kWarning, "{file} holds {what}",
     "Run VACUUM (FREEZE) on it. If that cannot access the status of a transaction, \"{repair} "
     "--segment FILE\" shows whether the trash has the file that it names."},
    {kSlotBehind, "behind", kWarning, "{file} is a replication slot that holds back {what}",
     "The rows that it was to keep are gone, and it hinders VACUUM. Drop it with "
     "pg_drop_replication_slot, and make it again."},
    {kOldNotification, "transient", kWarning, "{file} has a notification of {what}", kListenCause},
    {kNoSubtrans, "transient", kWarning, "{file} is missing, though XID {what} is still running",
     "pg_subtrans holds the parents of running subtransactions, and no outcome. Nothing is lost, "
     "and "
     "no backup is needed: restart the server, which makes it afresh."},
});
static_assert(std::ranges::is_sorted(kFindings, {}, &FindingRow::kind) &&
              kFindings.size() == static_cast<size_t>(kNoSubtrans) + 1);

const FindingRow& RowOf(FindingKind kind) { return kFindings.at(static_cast<size_t>(kind)); }

std::string Filled(const char* hint, const DataDirectory& data, const std::string& cure = "") {
  return fmt::format(fmt::runtime(hint), fmt::arg("repair", RepairInvocation(data)),
                     fmt::arg("bare_repair", BareRepairInvocation(data)),
                     fmt::arg("impact", Invocation(data, "impact")), fmt::arg("cure", cure));
}

std::string WordsFor(FindingKind kind, const std::string& file, const std::string& what) {
  return fmt::format(fmt::runtime(RowOf(kind).words), fmt::arg("file", file),
                     fmt::arg("what", what));
}

std::string EntriesText(const Verdict& verdict) {
  const EntryRange range = verdict.Entries();
  return fmt::format(" ({}s {} to {})", EntryNoun(verdict.segment.slru), range.first, range.last);
}

}  // namespace

std::string_view NameOf(Severity severity) {
  return std::array{"error", "warning", "note"}.at(static_cast<size_t>(severity));
}

std::string_view NameOf(FindingKind kind) { return RowOf(kind).name; }

Severity SeverityOf(FindingKind kind) { return RowOf(kind).severity; }

std::string HintFor(FindingKind kind, const DataDirectory& data, const std::string& cure) {
  return Filled(RowOf(kind).hint, data, cure);
}

EntryRange Verdict::Entries() const {
  if (kind == kMissing || kind == kRemoved) return EntriesOf(segment);
  const std::vector<PageNumber> numbers = Numbers(pages);
  return {EntriesOf(segment, numbers.front()).first,
          EntriesOn(run_end.value_or(PageId{segment, numbers.back()})).last};
}

PageSet Verdict::PagesOf(SegmentId other) const {
  if (other == segment) return pages;
  if (!run_end || other.slru != segment.slru) return {};
  if (other == run_end->segment) return FirstPages(run_end->page + 1);
  const auto [first, last] = Entries();
  return Steps(other.slru, first, EntriesOf(other).first) < Steps(other.slru, first, last)
             ? ~PageSet()
             : PageSet();
}

Finding Describe(FindingKind kind, const std::string& file, const DataDirectory& data,
                 const std::string& what, const std::string& cure) {
  return {kind, file, WordsFor(kind, fmt::format("{:?}", file), what), HintFor(kind, data, cure)};
}

Finding Describe(const Verdict& verdict, const ClusterView& view) {
  const std::string file = PathOf(verdict.segment, view.data.version);
  const std::string run =
      verdict.run_end ? fmt::format(", like those up to {},", SegmentName(verdict.run_end->segment))
                      : "";
  const char* hint =
      !verdict.copy_has_them || verdict.kind == kDisputed ? RowOf(verdict.kind).hint
      : view.mounted
          ? "The copy is good. clogfs heals the file when a server or a scrub next reads it."
          : "The copy is good. Before starting the server, mount clogfs or run \"{repair} "
            "--apply\".";
  const std::string cure = verdict.kind != kRemoved              ? file
                           : verdict.segment.slru == Slru::kXact ? kListenCause + std::string(" ")
                                                                 : "";
  return {verdict.kind, file,
          WordsFor(verdict.kind, fmt::format("{:?}{}", file, run), PagesText(verdict.pages)) +
              EntriesText(verdict),
          Filled(hint, view.data, cure), verdict};
}

void Arrange(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& one) { return SeverityOf(one.kind); });
  const auto disputed = std::ranges::find(findings, kDisputed, &Finding::kind);
  if (disputed == findings.end()) return;
  const std::string first =
      fmt::format("Decide about \"{}\" first: a repair also puts its copy back.", disputed->file);
  for (Finding& one : findings) {
    if (one.verdict && one.verdict->copy_has_them && one.kind != kDisputed)
      one.hint = "The copy has these pages. " + first;
    if (one.kind == kMissingFolder)
      one.hint = "Make it as the data directory's owner, with mode 0700. " + first;
  }
}

std::string PagesText(PageSet pages) {
  const std::vector<PageNumber> starts = Numbers(pages & ~(pages << 1));
  const std::vector<PageNumber> ends = Numbers(pages & ~(pages >> 1));
  std::string text = pages.count() == 1 ? "page" : "pages";
  for (size_t run = 0; run < starts.size(); ++run) {
    text += fmt::format("{} {}", run > 0 ? "," : "", starts[run]);
    if (ends[run] > starts[run]) text += fmt::format(" to {}", ends[run]);
  }
  return text;
}

std::string PagesText(SegmentId segment, PageSet pages, PostgresVersion version) {
  return fmt::format("{} of {:?}{}", PagesText(pages), PathOf(segment, version),
                     EntriesText({kShort, segment, pages}));
}

std::string Counted(uint64_t count, std::string_view noun) {
  if (count != 1 && noun.ends_with("ry"))
    return fmt::format("{} {}ies", count, noun.substr(0, noun.size() - 1));
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace clogfs
