// PostgreSQL, started once on a stopped cluster as some changes would leave it.
//
// - The cluster does not change. The server gets an overlay of each folder, or a copy where no
//   overlay can be mounted, and no link leads out of those.
// - It runs in single-user mode with settings of our own, so it has no clients, no archiving, no
//   replication and no autovacuum. With overlays it has no network either.
// - Its scratch folder goes however we end.

#pragma once

#include <fstream>

#include "clogengine/audit/trial/server_programs.h"
#include "rig/sandbox.h"

namespace clogfs {

class TrialServer {
 public:
  struct Session {
    std::string database;
    // One that fails does not stop the others. A line break counts as a space, even in quotes.
    std::vector<std::string> statements;
  };

  // An overlay copies each file that the server opens, and `table_bytes` is the size of those.
  // Unless it `replays` WAL, it forgets prepared transactions, whose locks would be in the way.
  // Throws a Problem if the server's program or the room is lacking.
  TrialServer(const DataDirectory& data, const ServerPrograms& programs, uint64_t table_bytes,
              bool replays = false);
  ~TrialServer();

  // These paths are from the data directory.
  void Replace(const std::string& path, ByteView content) { Note('R', path, 0, content); }
  void Write(const std::string& path, uint64_t offset, ByteView bytes) {
    Note('W', path, offset, bytes);
  }
  void Remove(const std::string& path) { Note('X', path, 0, ""); }

  // What the server writes in here can be read afterwards.
  rig::Path outbox() const { return scratch_ / "out"; }
  // Returns the warnings and errors of each session, a line each. Throws a Problem if the server
  // does not start, dies or runs out of room.
  std::vector<std::vector<std::string>> Run(const std::vector<Session>& sessions);

 private:
  void Note(char action, const std::string& path, uint64_t offset, ByteView bytes);
  rig::Path FileOf(size_t session, const char* kind) const;

  // These run in a child process.
  void MakeDataDirectory();
  void Mirror(const rig::Path& source, const rig::Path& target, int depth);
  void MakeChanges() const;
  void Serve(const std::string& database, size_t session) const;

  const DataDirectory data_;
  const rig::Path program_;
  const uint64_t table_bytes_;
  const bool replays_;
  const rig::ScratchFolder scratch_;
  const rig::Path trial_ = scratch_ / "data";
  std::ofstream changes_{scratch_ / "changes", std::ios::binary};
  Descriptor lifeline_;
  std::optional<rig::Process> janitor_;  // Removes the folder once nobody holds the lifeline.
  bool has_namespaces_ = false;
  int overlays_ = 0;
};

}  // namespace clogfs
