#include "clogengine/audit/judge/findings.h"

#include <fmt/format.h>
#include <pwd.h>

namespace clogfs {
namespace {

std::string ShellWord(const std::string& text) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) || std::strchr("/._-", c); };
  if (std::all_of(text.begin(), text.end(), plain)) return text;
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

std::string NextStepForDamage(const Verdict& verdict, const ClusterView& view) {
  if (!verdict.copy_has_them) {
    return fmt::format(
        "Keep the server stopped, and do not make the file up with dd. \"{}\" shows what the WAL, "
        "the rows "
        "and older copies can rebuild. Give it any backup or standby with --from.",
        RepairInvocation(view.data));
  }
  if (view.mounted) {
    return "The copy is good. clogfs heals the file when a server or the scrubber next reads it.";
  }
  return fmt::format(
      "The copy is good. Before starting the server, mount clogfs or run \"{} --apply\".",
      RepairInvocation(view.data));
}

// What is the matter, and the next step.
std::pair<std::string, std::string> Wording(const Verdict& verdict, const ClusterView& view) {
  const std::string pages = PagesText(verdict.pages);
  switch (verdict.kind) {
    case FindingKind::kMissing:
      return {"is missing", NextStepForDamage(verdict, view)};
    case FindingKind::kShort:
      return {"is too short, and lacks " + pages, NextStepForDamage(verdict, view)};
    case FindingKind::kChecksum:
      if (verdict.disputed) {
        return {"differs from what was recorded, in " + pages, ChoiceForDisputed(view.data)};
      }
      return {"has the wrong checksum in " + pages, NextStepForDamage(verdict, view)};
    case FindingKind::kImpossible:
      return {"has contents that no server writes, in " + pages, NextStepForDamage(verdict, view)};
    case FindingKind::kZeroed:
      return {"has only zeros where entries are known to have been, in " + pages,
              NextStepForDamage(verdict, view)};
    case FindingKind::kStale:
      return {"lacks entries that it must have, in " + pages, NextStepForDamage(verdict, view)};
    case FindingKind::kContradicted:
      return {"has entries that are wrong, in " + pages, NextStepForDamage(verdict, view)};
    case FindingKind::kHinted:
      return {"is contradicted by the hint bits of rows, in " + pages,
              fmt::format("A server has read a wrong page, now or earlier. Stop it. \"{} --hints\" "
                          "shows which rows can be put right.",
                          RepairInvocation(view.data))};
    case FindingKind::kCondemned:
      return {"was damaged when clogfs went on with it, in " + pages,
              fmt::format("It may look sound now, since the server may have written on it. \"{0}\" "
                          "shows whether an older copy or the trash has it. If not, take the file "
                          "from a backup, or run \"{0} --accept --apply\" to live with it.",
                          RepairInvocation(view.data))};
    case FindingKind::kBlank:
      return {"has only zeros in " + pages,
              fmt::format("That is normal after pg_resetwal, or a crash in a huge transaction. "
                          "Otherwise \"{}\" shows whether an older copy or the trash has more.",
                          RepairInvocation(view.data))};
    case FindingKind::kUnconfirmed:
      return {"is gone, and VACUUM may have removed it since the last checkpoint",
              "Check again after the server's next checkpoint, which settles it."};
    case FindingKind::kSkipped:
      return {
          "seems never to have been written",
          fmt::format("pg_resetwal and pg_upgrade leave such gaps, which do no harm. If neither "
                      "was ever run here, pages were lost. \"{}\" shows whether an older copy or "
                      "the trash has them. If not, take them from a backup.",
                      RepairInvocation(view.data))};
    case FindingKind::kUnsettled:
      return {
          "awaits recovery, in " + pages,
          "That is normal in a backup and after a power cut. The WAL has those changes. After a "
          "crash, start the server through clogfs, which checks these pages against the copy."};
    default:
      return {"was removed by VACUUM, which pg_control does not show yet", "Nothing needs doing."};
  }
}

}  // namespace

std::string_view NameOf(Severity severity) {
  return std::array{"error", "warning", "note"}.at(static_cast<size_t>(severity));
}

std::string_view NameOf(FindingKind kind) {
  return std::array{"missing",   "short",       "checksum", "unreadable",   "impossible",
                    "zeroed",    "condemned",   "stale",    "contradicted", "hinted",
                    "stranded",  "permissions", "blank",    "unconfirmed",  "behind",
                    "transient", "unread",      "skipped",  "unsettled",    "truncated",
                    "absent",    "stray"}
      .at(static_cast<size_t>(kind));
}

Severity SeverityOf(FindingKind kind) {
  if (kind <= FindingKind::kPermissions) return Severity::kError;
  return kind <= FindingKind::kSkipped ? Severity::kWarning : Severity::kNote;
}

EntryRange EntriesOf(const Verdict& verdict) {
  if (verdict.kind == FindingKind::kMissing) return EntriesOf(verdict.segment);
  const std::vector<PageNumber> pages = Numbers(verdict.pages);
  const PageId end = verdict.run_end.value_or(PageId{verdict.segment, pages.back()});
  return {EntriesOf(verdict.segment, pages.front()).first,
          EntriesOf(end.segment, 0, end.page).last};
}

bool Covers(const Verdict& verdict, Slru slru, WideEntry entry) {
  const EntryRange range = EntriesOf(verdict);
  return verdict.segment.slru == slru &&
         Steps(slru, range.first, entry) <= Steps(slru, range.first, range.last);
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

std::string EntriesText(Slru slru, EntryRange range) {
  return fmt::format("{}s {} to {}", EntryNoun(slru), range.first, range.last);
}

std::string RepairInvocation(const DataDirectory& data) {
  return "clogfs repair -D " + ShellWord(data.path);
}

std::string ChownCommand(const DataDirectory& data, const std::string& file) {
  const passwd* user = getpwuid(data.owner);
  const std::string owner = user != nullptr ? ShellWord(user->pw_name) + ":"
                                            : fmt::format("{}:{}", data.owner, data.group);
  return fmt::format("chown {} {}", owner, ShellWord(data.PathOf(file)));
}

std::string ChmodCommand(const DataDirectory& data, const std::string& file, bool is_folder) {
  return fmt::format("chmod u+{},go-w {}", is_folder ? "rwx" : "rw", ShellWord(data.PathOf(file)));
}

std::string ChoiceForDisputed(const DataDirectory& data) {
  return fmt::format(
      "Either could be right. If you put this file there on purpose, keep it with \"{0} --accept "
      "--apply\". If not, \"{0} --apply\" puts the recorded bytes back.",
      RepairInvocation(data));
}

void WarnOfDisputes(std::vector<Finding>& findings) {
  const auto is_disputed = [](const Finding& one) { return one.verdict && one.verdict->disputed; };
  const auto disputed = std::ranges::find_if(findings, is_disputed);
  if (disputed == findings.end()) return;
  const std::string first = fmt::format(
      "Decide about \"{}\" first: a repair also puts its recorded bytes back.", disputed->file);
  for (Finding& finding : findings) {
    if (finding.verdict && finding.verdict->copy_has_them && !is_disputed(finding)) {
      finding.hint = "The copy has these pages. " + first;
    } else if (finding.can_be_made && finding.kind == FindingKind::kMissing) {
      finding.hint = "Make it as the data directory's owner, with mode 0700. " + first;
    }
  }
}

Finding Describe(const Verdict& verdict, const ClusterView& view) {
  const std::string file = PathOf(verdict.segment, view.data.version);
  const std::string run =
      verdict.run_end ? fmt::format(", like those up to {},", SegmentName(verdict.run_end->segment))
                      : "";
  const auto [matter, hint] = Wording(verdict, view);
  return {verdict.kind, file,
          fmt::format("\"{}\"{} {} ({})", file, run, matter,
                      EntriesText(verdict.segment.slru, EntriesOf(verdict))),
          hint, verdict};
}

}  // namespace clogfs
