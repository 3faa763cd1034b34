// Everything that a command can find. One table gives each its name, severity, words and hint.

#pragma once

#include "clogengine/audit/cluster/survey.h"
#include "clogengine/pg/entries.h"

namespace clogfs {

// Only an error makes check fail.
enum class Severity { kError, kWarning, kNote };

// Several may share a name. The names are a promise to users, and docs/repair.md explains each.
enum class FindingKind {
  // Of pages.
  kMissing,
  kShort,
  kChecksum,
  kDisputed,
  kImpossible,
  kZeroed,
  kCondemned,
  kStale,
  kContradicted,
  kHinted,
  kDoubtedOutcome,
  kDoubtedZeros,
  kDoubtedCopy,
  kFullerCopy,
  kRemoved,
  kBlank,
  kUnconfirmed,
  kSkipped,
  kUnsureTimes,
  kUnsureZeros,
  kUnsettled,
  kTruncated,
  // Of directories and files.
  kMissingFolder,
  kLostFolder,
  kBrokenLink,
  kWrongType,
  kUnreadable,
  kPermissions,
  kAbsentFolder,
  kStray,
  kLinkedSegment,
  // Of the rest.
  kUnfinishedRepair,
  kUnfinishedUndo,
  kLostWal,
  kWrongCounters,
  kOldWal,
  kMissingTable,
  kUnreadableTable,
  kFailedSource,
  kUnread,
  kDamagedRows,
  kNotInUse,
  kStranded,
  kTableBehind,
  kSlotBehind,
  kOldNotification,
  kNoSubtrans,
};

std::string_view NameOf(Severity severity);
std::string_view NameOf(FindingKind kind);
Severity SeverityOf(FindingKind kind);
std::string HintFor(FindingKind kind, const DataDirectory& data, const std::string& cure = "");

// The decision about some pages of a segment, or about a run of segments.
struct Verdict {
  EntryRange Entries() const;
  PageSet PagesOf(SegmentId other) const;
  bool operator==(const Verdict&) const = default;

  FindingKind kind;
  SegmentId segment;
  PageSet pages;
  bool copy_has_them = false;
  std::optional<PageId> run_end;
};

struct Finding {
  bool IsError() const { return SeverityOf(kind) == Severity::kError; }

  FindingKind kind;
  std::string file;  // From the data directory.
  std::string message;
  std::string hint;
  std::optional<Verdict> verdict;  // Empty unless it is about a segment's pages.
};

// `what` and `cure` fill the gaps in the kind's words and hint.
Finding Describe(FindingKind kind, const std::string& file, const DataDirectory& data,
                 const std::string& what = "", const std::string& cure = "");
Finding Describe(const Verdict& verdict, const ClusterView& view);
// The gravest first. A repair is of all files at once, so while any page is disputed, no other hint
// may send the reader to "--apply" unwarned.
void Arrange(std::vector<Finding>& findings);

// Such as "pages 0 to 2, 5".
std::string PagesText(PageSet pages);
// Such as: page 1 of "pg_xact/0000" (XIDs 32768 to 65535).
std::string PagesText(SegmentId segment, PageSet pages, PostgresVersion version);
// Such as "1 error" or "2 errors".
std::string Counted(uint64_t count, std::string_view noun);

inline constexpr const char* kListenCause =
    "If the error comes from LISTEN, no row is at fault: the queue of notifications (pg_notify) "
    "still has an entry of that transaction. Restart the server, which empties the queue.";

}  // namespace clogfs
