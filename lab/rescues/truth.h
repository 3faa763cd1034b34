// What a cluster's files and rows should be, by the copy of it that was never damaged.

#pragma once

#include "clogengine/audit/judge/judge.h"
#include "lab/rescues/sabotage.h"

namespace clogfs::lab::rescues {

class Truth {
 public:
  explicit Truth(const Past& past);

  // Throws a Problem if an entry is wrong that the judge calls proven. Returns how many are right,
  // for each kind of source.
  std::array<uint64_t, 3> RequireProofs(Judge& judge) const;
  // Of a cluster that was stopped cleanly.
  void RequireFiles(const ControlFile& control) const;
  // What a server shows in place of the right rows, or nothing. It runs on a copy in `folder`.
  std::string WrongRows(const Path& folder) const;

 private:
  bool IsTrue(SegmentId segment, uint32_t index, EntryValue value) const;
  [[noreturn]] void Fail(const std::string& what, SegmentId segment, uint32_t index,
                         EntryValue value) const;

  const Past& past_;
  const PostgresVersion version_ = past_.cluster->postgres().version;
  const SlruFiles truth_;
};

}  // namespace clogfs::lab::rescues
