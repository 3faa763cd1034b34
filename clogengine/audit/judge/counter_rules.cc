#include "clogengine/audit/judge/counter_rules.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace clogfs {

// Nothing tells a reset after a crash from a harmless one, such as pg_upgrade ends with.
constexpr std::chrono::milliseconds kGlance(200);

std::optional<Finding> JudgeCounters(const ClusterView& view, const Bounds& bounds, RowsSay rows,
                                     const Budget& budget) {
  if (!bounds.last_reset || !bounds.shut_down) return std::nullopt;
  const ControlFile& control = view.control;
  const bool is_fresh = bounds.IsFreshFromAReset();
  const bool is_proven =
      is_fresh &&
      (HasOutcomesAhead(view) || std::ranges::any_of(bounds.databases, [&](const Database& one) {
         return Follows(one.horizon.xid, control.next_xid);
       }));
  const bool has_skipped = bounds.last_reset->next_multixact == control.next_multixact &&
                           (is_fresh || rows != RowsSay::kNothing) && HasSkippedMultixacts(view);
  // Once a server has run, rows that lie ahead may as well be damaged themselves.
  const bool has_a_sign = is_proven || has_skipped || (is_fresh && rows == RowsSay::kAhead);
  if (!has_a_sign && !(is_fresh && rows == RowsSay::kNothing)) return std::nullopt;
  Budget allowed = budget;
  const Budget::Instant after_a_glance = std::chrono::steady_clock::now() + kGlance;
  allowed.deadline = has_a_sign ? std::max(budget.deadline, after_a_glance) : after_a_glance;
  const NextEntries right = TakeCensus(view, allowed).right;
  if (right == NextEntries::Of(control)) return std::nullopt;
  return Describe(FindingKind::kWrongCounters, kControlFilePath, view.data,
                  CountersText(NextEntries::Of(control), right));
}

std::string CountersText(const NextEntries& found, const NextEntries& right) {
  std::vector<std::string> parts;
  const auto add = [&](const char* noun, uint64_t is, uint64_t must_be) {
    if (is != must_be)
      parts.push_back(fmt::format("the next {} is {}, and must be {}", noun, is, must_be));
  };
  add("XID", found.next_xid, right.next_xid);
  add("multixact", found.next_multixact, right.next_multixact);
  add("member", found.next_member, right.next_member);
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace clogfs
