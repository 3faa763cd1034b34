// The faults that are shown, and do not count.

#pragma once

#include <fmt/core.h>

#include "crash/report/account.h"
#include "crash/search/faults.h"

namespace clogfs::crash {

// `texts` are the user's. Besides, PostgreSQL does not start if a new unlogged relation has kept
// the name of its main fork and lost that of its init fork. No script can avoid that.
inline bool IsAllowed(const History& history, const Fault& fault,
                      const std::vector<std::string>& texts) {
  const std::vector<LossAccount> lost = AccountOf(history, fault.state).lost;
  const auto has = [](const std::string& text, const std::string& part) {
    return text.find(part) != std::string::npos;
  };
  const auto is_named = [&](const std::string& text) {
    return has(fault.failure.said, text) ||
           (!lost.empty() &&
            std::ranges::all_of(lost, [&](const LossAccount& one) { return has(one.text, text); }));
  };
  const auto is_of_an_init_fork = [&](const LossAccount& one) {
    constexpr std::string_view kFork = "_init";
    return one.what == "create" && one.file.ends_with(kFork) &&
           has(fault.failure.said, fmt::format(R"(could not create file "{}": File exists)",
                                               one.file.substr(0, one.file.size() - kFork.size())));
  };
  return std::ranges::any_of(texts, is_named) || std::ranges::any_of(lost, is_of_an_init_fork);
}

}  // namespace clogfs::crash
