#include "clogengine/audit/trial/server_programs.h"

#include <fmt/format.h>

#include "clogengine/base/problem.h"
#include "clogengine/pg/heap/catalogs.h"
#include "clogengine/pg/postmaster_opts.h"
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
  const rig::Path folder = bindir_.empty() ? LastServerBindir(data_.path) : rig::Path(bindir_);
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

// Debian keeps the settings elsewhere, and names them in an argument.
std::string ServerPrograms::ReplayCommand() const {
  const std::vector<std::string> last = LastServerCommand(data_.path);
  std::string command =
      fmt::format("{}{} --single -D {}", data_.call.as_owner,
                  ShellWord(bindir_.empty() ? LastServerBindir(data_.path) / "postgres"
                                            : absolute(rig::Path(bindir_)) / "postgres"),
                  ShellWord(data_.path));
  if (!exists(rig::Path(data_.PathOf("postgresql.conf")))) {
    for (const std::string& word : last) {
      if (const size_t at = word.find("config_file="); at != std::string::npos)
        command += fmt::format(" -c {} -c {}", ShellWord(word.substr(at)),
                               ShellWord("data_directory=" + data_.path));
    }
  }
  return command + " template1 </dev/null >/dev/null";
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

// initdb sets min_wal_size to five segments, and no server starts with less than two.
uint32_t ServerPrograms::FittingSegmentBytes(uint32_t guess) const {
  const uint64_t least_mib = LeadingNumber<uint32_t>(
      rig::Run({{Find("postgres"), "-C", "min_wal_size", "-D", data_.path}}).out);
  const bool fits = least_mib == 0 || least_mib * kMiB >= 2 * uint64_t{guess};
  return fits ? guess : std::bit_floor(std::max<uint64_t>(least_mib / 5, 1)) * kMiB;
}

ServerPrograms::Reset ServerPrograms::ResetWal(ByteView control, bool is_guessed, uint32_t timeline,
                                               WalLocation after) const {
  std::vector<std::string> options;
  if (is_guessed) options = {"-o", std::to_string(kFirstUserOid)};
  uint32_t bytes = RequireUsableControlFile(data_, control).wal_segment_bytes;
  if (is_guessed && data_.version >= kPostgres11) {
    bytes = FittingSegmentBytes(bytes);
    options.push_back(fmt::format("--wal-segsize={}", bytes / kMiB));
  }
  options.insert(options.end(), {"-l", wal::SegmentName(timeline, after + bytes, bytes)});
  return RunResetwal(control, options);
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
