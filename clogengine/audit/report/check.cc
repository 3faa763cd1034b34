#include "clogengine/audit/report/check.h"

#include <fmt/format.h>

#include <numeric>

#include "clogengine/pg/wal/wal_layout.h"

namespace clogfs {

CoverageInWords AccountOf(const Coverage& coverage, PostgresVersion version) {
  CoverageInWords account{{Counted(coverage.segments, "segment")}};
  auto& [checked, not_checked] = account;
  const std::string xact = SlruPath(Slru::kXact, version);
  if (coverage.why_unverified.empty()) {
    checked.push_back(fmt::format("the checksums of {} of {}", coverage.pages_verified,
                                  Counted(coverage.pages, "page")));
  } else {
    not_checked.emplace_back(xact, "checksums: " + coverage.why_unverified);
  }
  if (!coverage.has_read_rows) {
    not_checked.emplace_back("base", "the tables and the WAL, which \"clogfs check --deep\" reads");
  } else {
    checked.push_back(
        fmt::format("{} of {}", coverage.tables_read,
                    Counted(coverage.tables, coverage.HasAllRows() ? "table" : "known table")));
    const WalChain chain = coverage.wal.value_or(WalChain());
    if (chain.Anchored())
      checked.push_back(fmt::format("the WAL from {} to {}", wal::LocationText(chain.start),
                                    wal::LocationText(chain.end)));
    if (!chain.Anchored())
      not_checked.emplace_back(
          wal::Folder(version),
          version < kPostgres95 ? "the WAL of 9.4" : "the WAL, which lacks the last checkpoint");
  }
  if (coverage.unverified_entries > 0) {
    not_checked.emplace_back(
        xact, Counted(coverage.unverified_entries, "entry") +
                  " that rows need, of which neither a checksum, the WAL nor a backup tells");
  }
  for (const Unseen& one : coverage.unseen) not_checked.emplace_back(one.file, one.message);
  const uint64_t more =
      std::accumulate(coverage.counts.begin(), coverage.counts.end(), uint64_t{0}) -
      coverage.unseen.size();
  if (more > 0) not_checked.emplace_back(".", fmt::format("{} more like those", more));
  return account;
}

}  // namespace clogfs
