// An archive that only a command can read, as PostgreSQL's restore_command does.

#pragma once

#include <chrono>

#include "clogengine/pg/control_file.h"
#include "clogengine/pg/wal/wal_archive.h"
#include "iosched/descriptor.h"

namespace clogfs {

// Throws a Problem unless the command has %f and %p.
void RequireRestoreCommand(const std::string& command);

class RestoreCommand final : public WalArchive {
 public:
  // A shell runs it in `directory`.
  RestoreCommand(std::string command, std::string directory, std::chrono::seconds timeout);
  RestoreCommand(const RestoreCommand&) = delete;
  RestoreCommand& operator=(const RestoreCommand&) = delete;
  ~RestoreCommand() override;

  std::shared_ptr<File> Open(const std::string& name) override;
  std::vector<std::string> SegmentNames() override { return {}; }

  // Each is empty if there was none. The first two are of segments.
  const std::string& first_delivered() const { return first_delivered_; }
  const std::string& first_refusal() const { return first_refusal_; }
  // It could not be run, was killed or hung. It is not tried again then.
  const std::string& breakdown() const { return breakdown_; }

 private:
  struct Fetching {
    pid_t child = 0;
    Descriptor output;
    bool had_company = false;
  };
  struct Fetched {
    int status = 0;
    bool hung = false;
    Fetching how;
    std::shared_ptr<File> file;  // Null unless it succeeded.
  };

  void Begin(const std::string& name);
  void FetchAhead(const std::string& name, File& file);
  void TellSweeper() const;
  Fetched Await(const std::string& name);
  std::shared_ptr<File> Fetch(const std::string& name);

  const std::string command_;
  const std::string directory_;
  const std::chrono::seconds timeout_;
  const std::string folder_;  // Temporary.
  // The last few answers, since a record that spans two files has the later one opened again.
  std::vector<std::pair<std::string, std::shared_ptr<File>>> recent_;
  // Once two segments in a row have been wanted, the next few are fetched meanwhile.
  std::map<std::string, Fetching> under_way_;
  WalLocation last_fetched_ = 0;
  // The server runs one at a time, so a command may well count on that.
  bool must_run_alone_ = false;
  std::string first_delivered_;
  std::string first_refusal_;
  std::string breakdown_;
};

}  // namespace clogfs
