// The parsers that scripts/fuzz.sh runs under libFuzzer, and that fuzz_tests keeps in working
// order.

#pragma once

#include <vector>

#include "clogengine/state/log_record.h"

namespace clogfs::fuzz {

struct Target {
  const char* name;
  // Well-formed inputs.
  std::vector<Bytes> (*seeds)();
  // Returns whether the parser accepted the input. Throws if it misbehaved.
  bool (*run)(ByteView input);
};

// It is no std::exception, so that nothing takes it for a refusal of bad input.
struct BrokenProperty {
  const char* property;
};

inline void Require(bool holds, const char* property) {
  if (!holds) throw BrokenProperty{property};
}

Target LogRecordTarget();
Target IntentLogTarget();
Target CatalogTarget();
Target ControlFileTarget();
Target PostmasterPidTarget();
Target WalTarget();
Target WalHistoryTarget();
Target TwoPhaseTarget();
Target PageBatchTarget();
Target HeapPageTarget();
Target RequestTarget();
Target StatusReplyTarget();
Target SurveyReplyTarget();
Target CrashTraceTarget();

inline std::vector<Target> AllTargets() {
  return {LogRecordTarget(),     IntentLogTarget(), CatalogTarget(),     ControlFileTarget(),
          PostmasterPidTarget(), RequestTarget(),   StatusReplyTarget(), SurveyReplyTarget(),
          WalTarget(),           HeapPageTarget(),  WalHistoryTarget(),  TwoPhaseTarget(),
          PageBatchTarget(),     CrashTraceTarget()};
}

}  // namespace clogfs::fuzz
