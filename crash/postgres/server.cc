#include "crash/postgres/server.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <csignal>
#include <sstream>
#include <thread>

#include "clogengine/base/problem.h"
#include "clogengine/host/process_watch.h"
#include "clogengine/pg/postmaster_file.h"
#include "crash/stage/stage.h"
#include "iosched/linux_disk.h"

namespace clogfs::crash {
namespace {

constexpr size_t kMostComplaints = 6;
constexpr std::chrono::seconds kTimeForTheArchiver(2);

bool HasAny(std::string_view line, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](auto word) { return line.find(word) != line.npos; });
}

}  // namespace

Server::Server(const ServerChoice& choice, std::chrono::seconds timeout)
    : with_clogfs_(choice.with_clogfs),
      timeout_(timeout),
      cluster_(choice.postgres, kServerHome, kFolder / "data") {}

void Server::Create(const rig::Settings& settings) {
  cluster_.Create({"-E", "UTF8"});
  cluster_.Configure({{"unix_socket_directories", kServerHome}});
  // The server would refuse to start with its own default.
  if (settings.contains("wal_level") &&
      strcasecmp(settings.at("wal_level").c_str(), "minimal") == 0)
    cluster_.Configure({{"max_wal_senders", "0"}});
  cluster_.Configure(settings);
}

bool Server::Launch(bool under_clogfs, const rig::Settings& overrides) {
  const std::vector<std::string> clogfs = {rig::ClogfsBinary(), "run", "--log-mib", "4", "-D",
                                           cluster_.data(),     "--"};
  cluster_.Launch(under_clogfs ? clogfs : std::vector<std::string>(), overrides);
  return cluster_.AwaitConnections(timeout_);
}

void Server::Start(bool may_use_clogfs) {
  if (!Launch(with_clogfs_ && may_use_clogfs, {}))
    throw Problem("the server did not start, with no crash", cluster_.LogTail());
}

void Server::Stop() {
  const auto lock = ReadPostmasterFile(*OpenLinuxDirectory(cluster_.data()));
  const ProcessWatch postmaster = lock && lock->pid > 0 ? ProcessWatch(lock->pid) : ProcessWatch();
  postmaster.Signal(SIGINT);
  if (!postmaster.WaitForExit(Limits::kTimesWhileWriting * timeout_))
    throw Problem("the server did not stop, with no crash", cluster_.LogTail());
  // After a quicker restart, early releases leave a request for statistics unanswered for 10 s.
  if (version() < kPostgres10) std::this_thread::sleep_for(std::chrono::milliseconds(500));
}

void Server::BeginNewSegment() const {
  if (!rig::TakesConnections(kServerHome)) return;
  ConnectAnywhere().Query(version() < kPostgres10 ? "select pg_switch_xlog()"
                                                  : "select pg_switch_wal()");
}

std::optional<Failure> Server::Recover() {
  // After a real crash its PID would be nobody's. Here it may well be in use.
  remove(cluster_.data() / kPostmasterFile);
  // With fsync on, recovery opens every file for writing, and the overlay copies them all.
  if (Launch(with_clogfs_, {{"fsync", "off"},
                            {"autovacuum", "off"},
                            {"wal_buffers", "256kB"},
                            {"logging_collector", "off"},
                            {"log_destination", "stderr"},
                            {"log_line_prefix", ""}})) {
    AwaitArchiver();
    return std::nullopt;
  }
  const std::string complaints = Complaints();
  return Failure{"server", cluster_.Running()
                               ? fmt::format("It was not ready within {} s.", timeout_.count())
                           : complaints.empty() ? cluster_.LogTail()
                                                : complaints};
}

// It copies again what it cannot remember copying, and a check must not see that half done.
void Server::AwaitArchiver() const {
  const auto has_work = [this] {
    const auto names = ListIfPossible(*OpenLinuxDirectory(cluster_.WalFolder()), "archive_status");
    return std::ranges::any_of(names, [](const auto& one) { return one.name.ends_with(".ready"); });
  };
  if (!has_work()) return;
  try {
    rig::Connection session = ConnectAnywhere();
    const auto is_done = [&] {
      return !has_work() || session.Value(
                                "select failed_count > 0 or current_setting('archive_command') in "
                                "('', '(disabled)') from pg_stat_archiver") == "t";
    };
    rig::Eventually(is_done, kTimeForTheArchiver, std::chrono::milliseconds(2));
  } catch (const rig::SqlError&) {
    // The checks will say so.
  }
}

rig::Connection Server::Connect(const std::string& database) const {
  rig::Settings settings = {{"client_encoding", "SQL_ASCII"},
                            {"search_path", "pg_catalog"},
                            {"role", "none"},
                            {"session_replication_role", "replica"},
                            {"default_transaction_read_only", "off"},
                            {"default_transaction_isolation", "read committed"},
                            {"synchronous_commit", "local"},
                            {"statement_timeout", "0"},
                            {"lock_timeout", "100ms"},
                            {"DateStyle", "ISO, MDY"},
                            {"IntervalStyle", "postgres"},
                            {"TimeZone", "GMT"},
                            {"bytea_output", "hex"},
                            {"extra_float_digits", "3"},
                            {"lc_monetary", "C"}};
  if (version() >= kPostgres96) settings["max_parallel_workers_per_gather"] = "0";
  if (version() >= kPostgres11) settings["jit"] = "off";
  return {kServerHome, database, settings, timeout_};
}

rig::Connection Server::ConnectAnywhere() const try {
  return Connect("postgres");
} catch (const rig::SqlError& error) {
  constexpr const char* kNoSuchDatabase = "3D000";
  if (error.code() != kNoSuchDatabase) throw;
  return Connect("template1");
}

std::string Server::Complaints() const {
  std::vector<std::string> lines;
  std::istringstream log(cluster_.LogSinceLaunch());
  bool follows_one = false;
  for (std::string line; std::getline(log, line) && lines.size() < kMostComplaints;) {
    const bool is_one = HasAny(line, {"FATAL:", "PANIC:", "terminated by signal", "clogfs: "}) &&
                        !HasAny(line, {"the database system is"});
    follows_one = is_one || (follows_one && HasAny(line, {"DETAIL:", "CONTEXT:"}));
    if (follows_one) lines.push_back(line);
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace clogfs::crash
