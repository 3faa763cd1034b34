#include "clogengine/audit/trial/trial_server.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <set>

#include "clogengine/audit/evidence/scratch.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/wal_layout.h"
#include "rig/overlay.h"

namespace clogfs {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kSpareRoom = 64 * kMiB;
constexpr int kDeepestFolder = 8;  // Only a circle of links goes deeper.
constexpr const char* kNoTrial = "cannot try the repair on a trial server";
constexpr const char* kTrialSettings = R"(
fsync = off
full_page_writes = off
wal_level = minimal
max_wal_senders = 0
max_replication_slots = 0
shared_buffers = 16MB
max_locks_per_transaction = 1000
work_mem = 32MB
extra_float_digits = 3
search_path = pg_catalog
lc_messages = C
log_line_prefix = ''
log_error_verbosity = terse
log_min_error_statement = panic
)";
constexpr std::array kEmptyFolders = {
    "pg_dynshmem", "pg_logical/mappings", "pg_logical/snapshots", "pg_notify",
    "pg_replslot", "pg_serial",           "pg_snapshots",         "pg_stat",
    "pg_stat_tmp", "pg_subtrans",         "pg_twophase"};

Problem NoRoom(const std::string& need) {
  return Problem(kNoTrial, fmt::format("{:?} has too little room. {}", TemporaryFolder(), need),
                 "Set TMPDIR to a folder with more.");
}

bool HasRoomFor(uint64_t bytes) {
  return fs::space(TemporaryFolder()).available >= bytes + kSpareRoom;
}

// In single-user mode a line break ends the statement.
std::string AsOneLine(std::string statement) {
  std::ranges::replace(statement, '\n', ' ');
  return statement + ";\n";
}

}  // namespace

TrialServer::TrialServer(const DataDirectory& data, const ServerPrograms& programs,
                         uint64_t table_bytes, bool replays)
    : data_(data),
      program_(programs.Find("postgres")),
      table_bytes_(table_bytes),
      replays_(replays),
      scratch_(TemporaryFolder()) {
  fs::permissions(scratch_.path(), fs::perms::owner_all);
  // New indexes take about as much again.
  if (!HasRoomFor(2 * table_bytes))
    throw NoRoom(fmt::format("It needs about {} MiB.", (2 * table_bytes + kSpareRoom) / kMiB));
  fs::create_directory(outbox());
  std::array<int, 2> ends{};
  Checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const Descriptor watched(ends[0]);
  lifeline_ = Descriptor(ends[1]);
  // An overlay leaves a folder that not even its owner may enter.
  janitor_.emplace(
      rig::Launch{.command = {"sh", "-c", R"(read -r _; chmod -R u+rwx "$0"; rm -rf "$0")",
                              scratch_.path()},
                  .has_own_session = true},
      STDERR_FILENO, STDERR_FILENO, watched.get());
}

TrialServer::~TrialServer() {
  lifeline_ = Descriptor();
  janitor_->Wait();
}

void TrialServer::Note(char action, const std::string& path, uint64_t offset, ByteView bytes) {
  changes_ << fmt::format("{} {} {} {}\n", action, offset, path.size(), bytes.size()) << path
           << bytes;
}

rig::Path TrialServer::FileOf(size_t session, const char* kind) const {
  return scratch_ / fmt::format("{}.{}", session, kind);
}

std::vector<std::vector<std::string>> TrialServer::Run(const std::vector<Session>& sessions) {
  for (size_t i = 0; i < sessions.size(); ++i) {
    std::string script;
    for (const std::string& statement : sessions[i].statements) script += AsOneLine(statement);
    rig::AppendToFile(FileOf(i, "sql"), script);
  }
  if (!changes_.flush()) throw NoRoom("The changed pages do not fit.");
  const rig::Path failure = scratch_ / "failure";
  const int exit_code =
      rig::Process([&] {
        try {
          MakeDataDirectory();
          MakeChanges();
          for (size_t i = 0; i < sessions.size(); ++i) Serve(sessions[i].database, i);
        } catch (const std::exception& error) {
          const Problem problem = Problem::From(error);
          rig::AppendToFile(failure, problem.detail().empty() ? problem.what() : problem.detail());
        }
      }).Wait();
  if (exit_code != 0 || exists(failure)) {
    throw Problem(kNoTrial, exists(failure) ? rig::ReadFile(failure) : "It was killed.",
                  "Nothing was changed. It runs as the cluster's owner, in TMPDIR or /var/tmp.");
  }
  std::vector<std::vector<std::string>> all(sessions.size());
  for (size_t i = 0; i < sessions.size(); ++i) {
    std::ifstream log(FileOf(i, "log"));
    for (std::string line; std::getline(log, line);) {
      if (line.find("No space left on device") != std::string::npos) throw NoRoom(line);
      all[i].push_back(line);
    }
  }
  return all;
}

void TrialServer::MakeDataDirectory() {
  has_namespaces_ = rig::TryToSeclude();
  fs::create_directory(trial_);
  fs::permissions(trial_, fs::perms::owner_all);
  const std::string wal = wal::Folder(data_.version);
  std::set<std::string> folders = {"base", "global", "pg_tblspc", wal};
  if (replays_) folders.insert("pg_twophase");
  for (const Slru slru : SlrusOf(data_.version))
    folders.insert(*rig::Path(SlruPath(slru, data_.version)).begin());
  for (const std::string& name : folders) Mirror(data_.PathOf(name), trial_ / name, 0);

  for (const char* name : kEmptyFolders) fs::create_directories(trial_ / name);
  for (const Slru slru : SlrusOf(data_.version))
    fs::create_directories(trial_ / SlruPath(slru, data_.version));
  fs::create_directories(trial_ / wal / "archive_status");
  rig::AppendToFile(trial_ / "PG_VERSION", data_.version.Name() + "\n");
  rig::AppendToFile(trial_ / "postgresql.conf", kTrialSettings);
  if (replays_)
    rig::AppendToFile(trial_ / "postgresql.conf",
                      "max_prepared_transactions = 1000\nmax_locks_per_transaction = 64\n");
}

// Follows links. An overlay fails on a folder with a mount in it, and may yet work further down.
void TrialServer::Mirror(const rig::Path& source, const rig::Path& target, int depth) {
  if (is_regular_file(source)) {
    if (!HasRoomFor(file_size(source)))
      throw NoRoom("No overlay can be mounted there, so it needs a copy of the whole cluster.");
    copy_file(source, target);
  }
  if (!is_directory(source) || depth > kDeepestFolder) return;
  fs::create_directory(target);
  const auto mounts = [&] {
    const rig::Path upper = scratch_ / fmt::format("overlay{}", ++overlays_);
    fs::create_directory(upper);
    try {
      rig::MountOverlay(source, upper, target);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  };
  std::vector<rig::Path> rest;
  constexpr auto kReadable = fs::directory_options::skip_permission_denied;
  if (has_namespaces_ && mounts()) {
    for (const fs::directory_entry& one : fs::recursive_directory_iterator(target, kReadable)) {
      if (one.is_symlink()) rest.push_back(one.path().lexically_relative(target));
    }
    for (const rig::Path& link : rest) remove(target / link);
  } else {
    for (const fs::directory_entry& one : fs::directory_iterator(source, kReadable)) {
      if (!one.path().filename().native().starts_with("pgsql_tmp"))
        rest.push_back(one.path().filename());
    }
  }
  for (const rig::Path& name : rest) Mirror(source / name, target / name, depth + 1);
}

void TrialServer::MakeChanges() const {
  std::ifstream noted(scratch_ / "changes", std::ios::binary);
  const auto take = [&](size_t size) {
    Bytes bytes(size, '\0');
    noted.read(bytes.data(), static_cast<std::streamsize>(size));
    return bytes;
  };
  char action = 0;
  std::streamoff offset = 0;
  for (size_t letters = 0, size = 0; (noted >> action >> offset >> letters >> size).ignore();) {
    const rig::Path path = trial_ / take(letters);
    const Bytes bytes = take(size);
    if (action != 'W') remove(path);
    if (action == 'X') continue;
    std::ofstream file(path, action == 'W' ? std::ios::in | std::ios::binary : std::ios::binary);
    if (!(file.seekp(offset) << bytes << std::flush)) ThrowErrno(errno, "write", path.native());
  }
}

void TrialServer::Serve(const std::string& database, size_t session) const {
  const auto open_file = [](const rig::Path& path, int flags) {
    return Descriptor(Checked(open(path.c_str(), flags | O_CLOEXEC, 0600), "open", path.native()));
  };
  const Descriptor script = open_file(FileOf(session, "sql"), O_RDONLY);
  const Descriptor log = open_file(FileOf(session, "log"), O_WRONLY | O_CREAT);
  const Descriptor results = open_file("/dev/null", O_WRONLY);
  rig::Process server({{program_, "--single", "-D", trial_, "--", database}}, results.get(),
                      log.get(), script.get());
  // A multixact with no offset makes it wait for ever.
  const auto patience =
      std::chrono::minutes(replays_ ? 30 : 2) + std::chrono::seconds(table_bytes_ / kMiB);
  if (!server.WaitFor(patience))
    throw Problem(fmt::format("PostgreSQL did not finish within {} s.", patience.count()));
  if (server.Wait() == 0) return;
  std::string said = rig::ReadFile(FileOf(session, "log"));
  said.erase(said.find_last_not_of('\n') + 1);
  const size_t fatal = std::min(said.find("FATAL: "), said.find("PANIC: "));
  throw Problem("PostgreSQL failed: " +
                said.substr(fatal != std::string::npos ? fatal : said.rfind('\n') + 1));
}

}  // namespace clogfs
