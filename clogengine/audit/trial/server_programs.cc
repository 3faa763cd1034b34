#include "clogengine/audit/trial/server_programs.h"

#include <fmt/format.h>

#include <fstream>

#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/wal_layout.h"
#include "rig/process.h"
#include "rig/sandbox.h"

namespace clogfs {
namespace {

// Just enough of a data directory for those programs.
class BareCluster {
 public:
  BareCluster(PostgresVersion version, ByteView control) : wal_(path() / wal::Folder(version)) {
    permissions(path(), std::filesystem::perms::owner_all);
    for (const rig::Path& folder : {path() / "global", wal_ / "archive_status", wal_ / "summaries"})
      create_directories(folder);
    rig::AppendToFile(path() / "PG_VERSION", version.Name() + "\n");
    rig::AppendToFile(path() / kControlFilePath, Bytes(control));
  }

  const rig::Path& path() const { return scratch_.path(); }
  const rig::Path& wal() const { return wal_; }

 private:
  const rig::ScratchFolder scratch_;
  const rig::Path wal_;
};

}  // namespace

std::filesystem::path ServerPrograms::Find(const std::string& name) const {
  std::string server;
  std::getline(std::ifstream(data_.PathOf("postmaster.opts")), server);
  const rig::Path folder = bindir_.empty()
                               ? rig::Path(server.substr(0, server.find(" \""))).parent_path()
                               : rig::Path(bindir_);
  const rig::Path program = folder / name;
  const std::string said = folder.empty() ? "" : rig::Run({{program, "--version"}}).out;
  const std::string wanted = "(PostgreSQL) " + data_.version.Name();
  const size_t at = said.find(wanted);
  if (at != std::string::npos && std::isdigit(said[at + wanted.size()]) == 0)
    return absolute(program);
  throw Problem(
      fmt::format("this needs the {} of PostgreSQL {}", name, data_.version.Name()),
      folder.empty() ? "There is no postmaster.opts to say where that is."
                     : fmt::format("{:?} is not that, or cannot be run.", program.native()),
      fmt::format("Name the folder that holds it: {} --bindir DIR", RepairInvocation(data_)));
}

std::string ServerPrograms::ServerProgram() const try {
  return Find("postgres");
} catch (const Problem&) {
  return "postgres";
}

ServerPrograms::Reset ServerPrograms::RunResetwal(ByteView control,
                                                  std::vector<std::string> options) const {
  const BareCluster bare(data_.version, control);
  options.insert(options.begin(),
                 {Find(data_.version < kPostgres10 ? "pg_resetxlog" : "pg_resetwal"), "-f"});
  options.push_back(bare.path());
  rig::RunOrThrow({options});
  Reset reset{rig::ReadFile(bare.path() / kControlFilePath)};
  RequireUsableControlFile(data_, reset.control);
  for (const rig::Path& file : std::filesystem::directory_iterator(bare.wal())) {
    if (!wal::IsSegmentName(file.filename())) continue;
    reset.segment_name = file.filename();
    reset.segment = rig::ReadFile(file);
  }
  return reset;
}

ServerPrograms::Reset ServerPrograms::ResetWal(ByteView control,
                                               const std::string& segment_name) const {
  return RunResetwal(control, {"-l", segment_name});
}

Bytes ServerPrograms::GuessControl(uint32_t wal_segment_bytes) const {
  std::vector<std::string> options;
  if (wal_segment_bytes != 0 && data_.version >= kPostgres11)
    options.push_back(fmt::format("--wal-segsize={}", wal_segment_bytes / kMiB));
  return RunResetwal("", options).control;
}

bool ServerPrograms::Verifies(ByteView control) const {
  const BareCluster bare(data_.version, control);
  const rig::Outcome shown = rig::Run({{Find("pg_controldata"), bare.path()}});
  return shown.exit_code == 0 && (shown.out + shown.err).find("CRC checksum") == std::string::npos;
}

}  // namespace clogfs
