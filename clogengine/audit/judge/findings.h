// What check has to say about one file, or one run of files, and how it is worded.

#pragma once

#include "clogengine/audit/cluster/survey.h"
#include "clogengine/pg/entries.h"

namespace clogfs {

// Only an error makes check fail.
enum class Severity { kError, kWarning, kNote };

// Their names are a promise to users. docs/repair.md says what each means.
enum class FindingKind {
  kMissing,
  kShort,
  kChecksum,
  kUnreadable,
  kImpossible,
  kZeroed,
  kCondemned,
  kStale,
  kContradicted,
  kHinted,
  kStranded,
  kPermissions,
  kBlank,
  kUnconfirmed,
  kBehind,
  kTransient,
  kUnread,
  kSkipped,
  kUnsettled,
  kTruncated,
  kAbsent,
  kStray,
};

std::string_view NameOf(Severity severity);
std::string_view NameOf(FindingKind kind);
Severity SeverityOf(FindingKind kind);

// The decision about some pages of a segment, or about a run of segments.
struct Verdict {
  FindingKind kind;
  SegmentId segment;
  PageSet pages;
  bool copy_has_them = false;
  std::optional<PageId> run_end;
  bool disputed = false;  // The native pages differ from the copy, and could be the right ones.

  bool operator==(const Verdict&) const = default;
};

struct Finding {
  FindingKind kind;
  std::string file;  // From the data directory.
  std::string message;
  std::string hint;
  std::optional<Verdict> verdict;  // Empty unless it is about a segment's pages.
  bool can_be_made = false;        // It is a directory, and repair makes it.

  bool operator==(const Finding&) const = default;
};

EntryRange EntriesOf(const Verdict& verdict);
bool Covers(const Verdict& verdict, Slru slru, WideEntry entry);
// Such as "pages 0 to 2, 5".
std::string PagesText(PageSet pages);
// Such as "XIDs 0 to 1048575".
std::string EntriesText(Slru slru, EntryRange range);

// Commands that can be pasted into a shell, whatever the path.
std::string RepairInvocation(const DataDirectory& data);
std::string ChownCommand(const DataDirectory& data, const std::string& file);
std::string ChmodCommand(const DataDirectory& data, const std::string& file, bool is_folder);

// What to do about pages of which either side could be right.
std::string ChoiceForDisputed(const DataDirectory& data);
// A repair is of all files at once. So while any page is disputed, no other hint may send the
// reader to "--apply" unwarned.
void WarnOfDisputes(std::vector<Finding>& findings);

Finding Describe(const Verdict& verdict, const ClusterView& view);

}  // namespace clogfs
