// Carries out steps: the server's life and its checkpoints, and what happens behind clogfs's back.

#pragma once

#include "tests/sim/run.h"
#include "tests/sim/step.h"

namespace clogfs::sim {

class Workload {
 public:
  explicit Workload(Run& run) : run_(run), cluster_(run.cluster()), model_(run.model()) {}

  // Several tasks may call this at once. Throws a Violation.
  void Do(const Step& step);
  void StartServer();

 private:
  void Dispatch(const Step& step);
  void UpdateControl(bool checkpoint);
  void WriteControl(ControlFile fields, bool outruns_log);
  void Maintain(std::chrono::microseconds after);
  void Damage(const Step& step);
  void Remount(const Step& step);
  void RunWithoutClogfs(const Step& step);
  void WriteNatively(const Step& step);

  Run& run_;
  Cluster& cluster_;
  Model& model_;
  bool writing_control_ = false;
};

}  // namespace clogfs::sim
