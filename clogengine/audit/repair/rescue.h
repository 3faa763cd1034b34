// One repair, from the evidence to the plan: collect, decide, and only then act.

#pragma once

#include "clogengine/audit/repair/repairer.h"

namespace clogfs {

struct RescueOptions {
  SourceOptions sources;
  Question wanted;
  std::optional<EntryValue> assume;  // The status of an unknown XID that a row needs.
  bool hints = false;
  bool allow_stale = false;
  Meter meter;
};

class Rescue {
 public:
  // Changes nothing. Throws a Problem.
  Rescue(const std::function<ClusterView()>& look, const RescueOptions& options,
         Repairer& repairer);

  const RepairPlan& plan() const { return plan_; }
  Judge& judge() { return *judge_; }
  void Apply();

 private:
  void Plan(const std::set<std::string>& interrupted);

  Repairer& repairer_;
  std::unique_ptr<Judge> judge_;
  std::optional<HintRepair> hints_;
  RepairPlan plan_;
};

}  // namespace clogfs
