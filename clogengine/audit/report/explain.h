// The verdict on one transaction, or on one multixact.

#pragma once

#include "clogengine/audit/judge/judge.h"

namespace clogfs {

// The first three are txid_status's words.
enum class XactStatus {
  kInProgress,
  kCommitted,
  kAborted,
  kSubCommitted,
  kTooOld,
  kFuture,
  kInvalid,
  kUnknown
};

std::string_view NameOf(XactStatus status);

struct Explanation {
  Xid xid = 0;
  std::optional<uint64_t> full_xid;
  std::optional<unsigned> bits;  // Empty if the page is absent, lost or another epoch's.
  XactStatus status = XactStatus::kUnknown;
  std::optional<std::string> commit_time;  // ISO 8601, in UTC.
  bool may_lag = false;                    // A server, or the WAL, may know better.
  bool damaged = false;
  std::vector<std::string> notes;
  std::vector<std::string> sources;
};

Explanation Explain(Judge& judge, GivenXid given);

struct MultixactExplanation {
  struct Member {
    std::string_view mode;  // As pg_get_multixact_members has it.
    Explanation transaction;
  };

  std::string_view status = "unknown";  // Or "known", "too old", "future" or "invalid".
  std::vector<std::string> sources;
  std::vector<std::string> notes;
  std::optional<WideEntry> offset;
  std::vector<Member> members;
  bool damaged = false;
};

MultixactExplanation ExplainMultixact(Judge& judge, Entry multixact);

}  // namespace clogfs
