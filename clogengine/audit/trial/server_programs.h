// The cluster's own pg_resetwal and pg_controldata. They are run on a scratch folder, so a plan can
// show what they make, and the cluster changes only as a repair changes it.

#pragma once

#include <filesystem>

#include "clogengine/pg/data_directory.h"

namespace clogfs {

class ServerPrograms {
 public:
  // With an empty `bindir`, they are those beside the server in postmaster.opts.
  ServerPrograms(DataDirectory data, std::string bindir)
      : data_(std::move(data)), bindir_(std::move(bindir)) {}

  struct Reset {
    Bytes control;
    std::string segment_name;
    Bytes segment;
  };

  // Each throws a Problem if the program is not to be had, or fails.
  std::filesystem::path Find(const std::string& name) const;
  // The new WAL begins in a segment after that of `after`. What pg_control has only by a guess is
  // made such that the server can start.
  Reset ResetWal(ByteView control, bool is_guessed, uint32_t timeline, WalLocation after) const;
  // It has this build's constants, and nothing of this cluster. 0 stands for the usual size.
  Bytes GuessControl(uint32_t wal_segment_bytes) const;
  bool Verifies(ByteView control) const;
  // For a shell. It has the server replay its WAL with no clients, and stop.
  std::string ReplayCommand() const;

 private:
  uint32_t FittingSegmentBytes(uint32_t guess) const;
  Reset RunResetwal(ByteView control, std::vector<std::string> options) const;

  const DataDirectory data_;
  const std::string bindir_;
};

}  // namespace clogfs
