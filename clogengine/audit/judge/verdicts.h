// What the judge has decided about a cluster. Every command is a view of this.

#pragma once

#include "clogengine/audit/judge/copy_rules.h"
#include "clogengine/audit/judge/findings.h"

namespace clogfs {

// The entries of some rewritten pages.
struct Tally {
  void Add(const Tally& other) {
    for (const auto& [source, entries] : other.by_source) by_source[source] += entries;
    for (const auto& [source, entries] : other.withheld) withheld[source] += entries;
    kept += other.kept;
    unknown += other.unknown;
    needed += other.needed;
    leads += other.leads;
  }

  std::map<SourceId, uint64_t> by_source;
  std::map<SourceId, uint64_t> withheld;
  uint64_t kept = 0;  // As the file has them.
  uint64_t unknown = 0;
  uint64_t needed = 0;  // Those of the unknown ones on which rows depend, or may.
  uint64_t leads = 0;   // Those of the unknown ones that rows are hinted to have aborted.
};

// Only for a segment about which there is something to say.
struct SegmentVerdict {
  SegmentId segment;
  Restoration restoration;
  PageSet lost;     // No copy has these.
  PageSet rebuilt;  // The evidence changes these, after the copies have done their part.
  PageSet rewritten;
  Tally tally;
  PageSet hinted;              // Rows have hints that contradict these pages, as they should be.
  uint64_t on_trust = 0;       // Transactions of rows that count as aborted only by an old copy.
  uint64_t wrong_hints = 0;    // Transactions of which that is proven.
  uint64_t doubted_hints = 0;  // Those of which only the file says so.
  uint64_t by_hints = 0;       // Commits that nothing but hints brings back.
};

// Some rows of one table.
struct RowSample {
  static constexpr size_t kShown = 10;
  static constexpr size_t kMostDamaged = 1000;

  void Add(RowPlace place, size_t most_kept = kShown) {
    if (rows++ < most_kept) first.push_back(place);
  }
  // Such as "(0,1)".
  std::vector<std::string> Ctids() const;
  std::string Text() const;

  uint64_t rows = 0;
  std::vector<RowPlace> first;
};

struct AffectedRelation {
  Table table;
  RowSample affected;
  RowSample damaged;               // Those of them that are wrong in themselves.
  uint64_t vacuum_rows = 0;        // Others, which only VACUUM would look up.
  bool meets_damage = false;       // Otherwise it was only asked about.
  std::optional<Horizon> cure;     // With this horizon, VACUUM would mend all its damaged rows.
  std::optional<Xid> removed_xid;  // The oldest that they name of a segment that VACUUM removed.
  // Why those rows may be sound, and the fault elsewhere. Then nothing is to be done to them.
  std::string other_cause;
};

// The tables with the most rows come first.
struct AffectedTables {
  std::vector<AffectedRelation> affected;   // By damage.
  std::vector<AffectedRelation> asked;      // By what the user asked about.
  std::vector<AffectedRelation> undecided;  // By entries that stay unknown.
  std::vector<AffectedRelation> by_hints;
};

// Segments and transactions that the user names.
struct Question {
  bool Empty() const { return segments.empty() && xids.empty(); }

  std::vector<SegmentId> segments;
  std::vector<GivenXid> xids;
};

struct Verdicts {
  size_t Count(Severity severity) const {
    return std::ranges::count(findings, severity,
                              [](const Finding& one) { return SeverityOf(one.kind); });
  }

  std::vector<Finding> findings;  // The gravest first.
  Coverage coverage;
  std::vector<SegmentVerdict> segments;  // In order.
  Tally tally;
  bool is_blocked = false;        // Rows depend on unknown entries, and nothing is to be assumed.
  bool lacks_multixacts = false;  // Rows depend on unknown multixacts, which cannot be assumed.
  std::vector<Disagreement> disagreements;
  std::vector<EvidenceSource> sources;
  AffectedTables rows;
};

}  // namespace clogfs
