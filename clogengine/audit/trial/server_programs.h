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
  // The new WAL begins no earlier than `segment_name`.
  Reset ResetWal(ByteView control, const std::string& segment_name) const;
  // It has this build's constants, and nothing of this cluster. 0 stands for the usual size.
  Bytes GuessControl(uint32_t wal_segment_bytes) const;
  bool Verifies(ByteView control) const;
  // For a hint.
  std::string ServerProgram() const;

 private:
  Reset RunResetwal(ByteView control, std::vector<std::string> options) const;

  const DataDirectory data_;
  const std::string bindir_;
};

}  // namespace clogfs
