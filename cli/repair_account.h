// A repair's plan, in both forms of output.

#pragma once

#include "cli/audit_output.h"
#include "clogengine/audit/rescue.h"

namespace clogfs {

struct RepairAccount {
  void AddStep(std::string_view action, const std::string& file, const std::string& message,
               const Json& more = {}, const std::string& hint = {});
  void AddLeftovers(const std::vector<Leftover>& all);
  // `rescue` is null if no evidence was heard.
  void AddPlan(const RepairPlan& plan, Rescue* rescue, const DataDirectory& data);
  // Tables that the plan may no longer name, and that need the same care afterwards.
  void AddInterrupted(const std::set<std::string>& files, const ClusterView& view);

  std::string Text() const { return preamble + lines.Text() + tables; }

  Json steps = Json::array();
  Json leftovers = Json::array();
  // The keys that tell of the evidence.
  Json findings = {{"evidence", Json::array()},
                   {"entries", nullptr},
                   {"disagreements", Json::array()},
                   {"skipped", Json::array()},
                   {"relations", Json::array()}};
  std::string preamble;
  HintedLines lines;
  std::string tables;
  bool voids_state = false;
  bool can_be_undone = false;
};

}  // namespace clogfs
