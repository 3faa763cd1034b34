// A repair's plan, in both forms of output.

#pragma once

#include "cli/audit_output.h"
#include "clogengine/audit/repair/choices.h"
#include "clogengine/audit/revival/revival.h"

namespace clogfs {

struct RepairAccount {
  void AddStep(std::string_view action, const std::string& file, const std::string& message,
               const Json& more = {}, const std::string& hint = {});
  // `key` is that of the JSON.
  void AddLeftovers(const std::vector<Leftover>& all, const char* key = "leftovers",
                    const char* label = "cannot repair");
  // `interrupted` are tables that the plan may no longer name, and that need the same care
  // afterwards.
  void AddRescue(Rescue& rescue, const std::set<std::string>& interrupted, bool allows_stale);
  void AddRevival(const Revival& revival);
  // What a revival does not mend. Before it, only the findings on pages can be trusted.
  void AddLater(const Verdicts& verdicts, bool is_revived = false);
  void AddChoices(const std::vector<Choice>& all);

  void AddVerified(const std::string& sentence);

  bool Acts() const { return !json["steps"].empty() || voids_state; }
  std::string Text() const { return preamble + lines.Text() + tables + verified; }

  Json json = {
      {"steps", Json::array()},    {"leftovers", Json::array()}, {"doubts", Json::array()},
      {"evidence", Json::array()}, {"entries", nullptr},         {"disagreements", Json::array()},
      {"skipped", Json::array()},  {"relations", Json::array()}, {"coverage", nullptr},
      {"verified", nullptr},       {"sql_file", nullptr},        {"choices", Json::array()}};
  std::string next;  // As a plan has these two.
  bool next_does_all = false;
  std::string preamble;
  HintedLines lines;
  std::string tables;
  std::string verified;
  std::string choices;
  std::optional<Coverage> coverage;
  bool voids_state = false;
  bool can_be_undone = false;
};

}  // namespace clogfs
