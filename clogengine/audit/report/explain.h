// What the files say of one transaction.

#pragma once

#include "clogengine/audit/cluster/survey.h"
#include "clogengine/host/store.h"

namespace clogfs {

struct GivenXid {
  Xid xid = 0;
  std::optional<uint32_t> epoch;  // Without it, the XID is the one nearest to the next.
};

// Takes a 32-bit XID, a 64-bit one, or EPOCH:XID as pg_controldata prints it. Throws a Problem.
GivenXid ParseXid(std::string_view text);

// The first three are txid_status's words.
enum class XactStatus {
  kInProgress,
  kCommitted,
  kAborted,
  kSubCommitted,
  kTooOld,
  kFuture,
  kInvalid,
  kUnknown,
};

std::string_view NameOf(XactStatus status);

struct Explanation {
  Xid xid = 0;
  std::optional<uint64_t> full_xid;
  bool in_reach = false;  // Its place in the files is its own, and not another epoch's.
  PageId page;
  uint64_t byte = 0;             // In the segment.
  unsigned shift = 0;            // Of the lower of its two bits.
  std::optional<unsigned> bits;  // Empty if the page is absent, damaged or another epoch's.
  XactStatus status = XactStatus::kUnknown;
  std::optional<std::string> commit_time;  // ISO 8601, in UTC.
  bool may_lag = false;                    // A server, or the WAL, may know better.
  bool damaged = false;
  std::vector<std::string> notes;
  std::vector<std::string> sources;  // Where the status comes from. ConsultWal fills it in.
};

// How the note begins that goes with `may_lag`.
inline constexpr const char* kMayLagNote = "The files may lag";

// ISO 8601, in UTC, for a time as the server stores it.
std::string CommitTimeText(uint64_t microseconds);

Explanation Explain(const ClusterView& view, const StoreOpener& open_store, GivenXid given);

}  // namespace clogfs
