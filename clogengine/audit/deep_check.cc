#include "clogengine/audit/deep_check.h"

#include <fmt/core.h>

#include "clogengine/audit/judge/judge.h"

namespace clogfs {

std::vector<EvidenceSource> CheckDeeply(const ClusterView& view, const OutsideWishes& wishes,
                                        const Meter& meter, CheckReport& report) {
  const Outside outside = OpenOutside(view, wishes);
  const WalDepth all = WalDepth::OfAllInUse(view.control);
  Evidence evidence(view, outside, {.wal = {all, all}}, meter);
  const CrossCheck cross_check(report, evidence, {TroublesIn(report)});
  std::ranges::move(cross_check.Findings(), std::back_inserter(report.findings));

  constexpr const char* kHint = "It was skipped, so nothing was checked against it.";
  const PassedOverList& passed_over = evidence.passed_over();
  for (const PassedOver& one : passed_over.named) {
    report.findings.push_back({FindingKind::kUnread, one.file, one.message, kHint});
  }
  if (passed_over.more > 0) {
    report.findings.push_back({FindingKind::kUnread, ".",
                               fmt::format("the same goes for {} more", passed_over.more), kHint});
  }
  std::ranges::stable_sort(report.findings, {},
                           [](const Finding& one) { return SeverityOf(one.kind); });
  return evidence.sources();
}

}  // namespace clogfs
