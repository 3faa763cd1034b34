// The input that check, explain, impact and repair have in common.

#pragma once

#include "cli/command_line.h"
#include "clogengine/audit/evidence/named_sources.h"
#include "clogengine/audit/judge/verdicts.h"
#include "clogengine/base/jobs.h"

namespace clogfs {

// --from, --restore-command, --restore-timeout and --jobs.
class SourceFlags {
 public:
  void AddTo(CLI::App& app);
  bool Given() const { return !paths_.empty() || command_.has_value(); }

  // Call it before becoming the data directory's owner. Throws a Problem.
  // It notes them in `data`, for hints.
  SourceOptions Read(DataDirectory& data) const;

 private:
  std::vector<std::string> paths_;
  std::optional<std::string> command_;
  uint64_t timeout_seconds_ = SourceOptions().restore_timeout.count();
  size_t all_jobs_ = Jobs();
};

// --xid and --segment.
class QuestionFlags {
 public:
  // `verb` begins their help.
  void AddTo(CLI::App& app, const std::string& verb);
  // As they were given, each after a space.
  std::string Words() const;
  size_t Count() const { return xids_.size() + segments_.size(); }
  // Throws a Problem.
  Question Read(PostgresVersion version) const;

 private:
  std::vector<std::string> xids_;
  std::vector<std::string> segments_;
};

// Takes a 32-bit XID, a 64-bit one, or EPOCH:XID as pg_controldata prints it. Throws a Problem.
GivenXid ParseXid(std::string_view text);
Entry ParseMultixact(std::string_view text);
// Takes a path as the server's messages have it, or one that ends so.
SegmentId ParseSegmentPath(const std::string& path, PostgresVersion version);

// For good. A backup may belong to root.
void BecomeOwnerOfClusterOrBackup(const DataDirectory& data);

}  // namespace clogfs
