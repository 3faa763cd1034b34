// An archive that only a command can read, as PostgreSQL's restore_command does.

#pragma once

#include "clogengine/pg/wal/wal_archive.h"

namespace clogfs {

// Throws a Problem unless the command has %f and %p.
void RequireRestoreCommand(const std::string& command);

// With %f, %p, %r and %% replaced, once each, as the server does it.
std::string ExpandRestoreCommand(const std::string& command, const std::string& name,
                                 const std::string& path);

class RestoreCommand final : public WalArchive {
 public:
  // A shell runs it in `directory`.
  RestoreCommand(std::string command, std::string directory);
  RestoreCommand(const RestoreCommand&) = delete;
  RestoreCommand& operator=(const RestoreCommand&) = delete;
  ~RestoreCommand() override;

  // Throws a Problem if the command cannot be run, or is killed.
  std::shared_ptr<File> Open(const std::string& name) override;
  std::vector<std::string> SegmentNames() override { return {}; }

  // What it said when it first failed to give a segment. Empty if it never failed.
  const std::string& first_failure() const { return first_failure_; }

 private:
  std::shared_ptr<File> Fetch(const std::string& name);

  const std::string command_;
  const std::string directory_;
  std::string folder_;  // Temporary. It is made at the first use.
  // The last few answers, since a record that spans two files has the later one opened again.
  std::vector<std::pair<std::string, std::shared_ptr<File>>> recent_;
  std::string first_failure_;
};

}  // namespace clogfs
