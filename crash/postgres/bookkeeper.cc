#include "crash/postgres/bookkeeper.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <sstream>

namespace clogfs::crash {
namespace {

constexpr size_t kLongestLabel = 70;
constexpr const char* kBegin = "begin isolation level repeatable read read only";

// Without the comments before it.
std::string FromFirstWord(std::string_view text) {
  while (true) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
    const std::string_view closer = text.starts_with("--") ? "\n" : "*/";
    if ((!text.starts_with("--") && !text.starts_with("/*")) || text.find(closer) == text.npos)
      return std::string(text);
    text.remove_prefix(text.find(closer) + closer.size());
  }
}

std::string Shortened(const std::string& statement) {
  std::string brief;
  std::istringstream words(statement.substr(0, statement.find_last_not_of("; \t\r\n") + 1));
  for (std::string word; words >> word;) {
    if (!brief.empty() && brief.size() + word.size() > kLongestLabel) return brief + " ...";
    brief += (brief.empty() ? "" : " ") + word.substr(0, kLongestLabel);
  }
  return brief.empty() ? ";" : brief;
}

}  // namespace

Bookkeeper::Bookkeeper(const Server& server, std::string script, TraceWriter& trace)
    : server_(server), script_(std::move(script)), trace_(trace) {
  last_probe_ = Begin("");
  for (const Database& database : DatabasesOf(*session_)) visited_.insert(database.oid);
  DigestAfresh(last_probe_, true);
  visited_.clear();
  session_.reset();
  ledger_.Add({.label = "before the script"}, digest_);
  wal_of_steps_.push_back(0);
}

std::optional<size_t> Bookkeeper::LineOf(const std::string& text) {
  const std::string first_line = text.substr(0, text.find_first_of("\r\n"));
  const size_t at = script_.find(first_line, read_to_);
  if (first_line.empty() || at == std::string::npos) return std::nullopt;
  read_to_ = at + first_line.size();
  return 1 + std::count(script_.begin(), script_.begin() + at, '\n');
}

void Bookkeeper::BeforeStatement(const std::string& database, const std::string& text) {
  BetweenStatements(database);
  if (strcasestr(text.c_str(), "database") != nullptr) session_.reset();
  const std::string statement = FromFirstWord(text);
  const std::optional<size_t> line = LineOf(statement);
  trace_.Append({.kind = Operation::kStatement, .offset = line.value_or(0)}, Shortened(statement));
  statement_ = StatementInWords(line.value_or(0), Shortened(statement));
}

void Bookkeeper::AfterStatement(const std::string& database, bool ended_a_block) {
  Look(database, "after " + statement_, ended_a_block);
  last_look_ = trace_.Append({Operation::kStatement});
}

// A shell command, or a worker in the background, may have committed.
void Bookkeeper::BetweenStatements(const std::string& database) {
  Look(database, statement_.empty() ? "before the first statement" : "soon after " + statement_,
       false);
}

Bookkeeper::Probe Bookkeeper::Begin(const std::string& database) {
  const bool is_old = server_.version() < kPostgres10;
  const std::string query = fmt::format(
      "{}; select txid_snapshot_xmax(s) - (select count(*) from txid_snapshot_xip(s)), (select "
      "string_agg(transaction::text, ' ') from pg_prepared_xacts), {}() - '0/0', {}() - '0/0', "
      "(select oid from pg_database where datname = current_database()) from "
      "txid_current_snapshot() s",
      kBegin, is_old ? "pg_current_xlog_insert_location" : "pg_current_wal_insert_lsn",
      server_.version() < kPostgres96 ? "pg_current_xlog_location"
      : is_old                        ? "pg_current_xlog_flush_location"
                                      : "pg_current_wal_flush_lsn");
  if (!database.empty() && database != sessions_database_) session_.reset();
  while (true) {
    const bool is_new = !session_;
    if (is_new) {
      session_ = database.empty() ? server_.ConnectAnywhere() : server_.Connect(database);
      sessions_database_ = database;
    }
    try {
      const rig::Row row = session_->Query(query).at(0);
      return {std::stoull(row[0]), row[1], std::stoull(row[2]), std::stoull(row[3]), row[4]};
    } catch (const rig::SqlError&) {
      if (is_new) throw;
      session_.reset();  // The script may have restarted the server.
    }
  }
}

// A commit counts as promised once the server says that its WAL is flushed. That is at once, unless
// the commit is asynchronous.
void Bookkeeper::Look(const std::string& database, const std::string& label, bool is_one_commit) {
  const Probe probe = Begin(database);
  const Probe last = std::exchange(last_probe_, probe);
  visited_.insert(probe.database_oid);
  const uint64_t ended = probe.transactions_ended - last.transactions_ended;
  const bool has_changed =
      ended != 0 || probe.prepared != last.prepared || !digest_.contains(probe.database_oid);
  const size_t was_promised = promised_;
  while (promised_ + 1 < wal_of_steps_.size() && wal_of_steps_[promised_ + 1] <= probe.wal_flushed)
    ++promised_;
  last_look_ = trace_.position();
  if (!has_changed && promised_ == was_promised) return void(session_->Query("rollback"));

  // A mark of no bytes, so that the states before and after a promise differ.
  last_look_ = trace_.Append({.kind = Operation::kZero, .node = kMarksNode});
  const bool is_atomic = ended <= 1 || is_one_commit;
  if (has_changed) {
    DigestAfresh(probe, !is_atomic);
  } else {
    session_->Query("rollback");
  }
  const uint64_t wal = has_changed ? probe.wal_inserted : wal_of_steps_.back();
  const size_t promised = wal <= probe.wal_flushed ? ledger_.size() : promised_;
  if (ledger_.Add({last_look_, label, is_atomic, promised}, digest_)) {
    wal_of_steps_.push_back(wal);
    promised_ = std::min(promised, ledger_.size() - 1);
  }
}

// Ends the probe's transaction.
void Bookkeeper::DigestAfresh(const Probe& probe, bool may_be_elsewhere) {
  const std::pair before(digest_[probe.database_oid], digest_[kShared]);
  TakeDigest(*session_, probe.database_oid, digest_);
  const std::pair after(digest_[probe.database_oid], digest_[kShared]);
  const std::vector<Database> databases = DatabasesOf(*session_);
  session_->Query("rollback");
  // A commit that has changed nothing here may have been in another database. Rather than go where
  // the script has not, give up knowing what is there.
  may_be_elsewhere |= before == after;
  std::erase_if(digest_, [&](const auto& one) {
    return one.first != kShared && (std::ranges::count(databases, one.first, &Database::oid) == 0 ||
                                    (may_be_elsewhere && !visited_.contains(one.first)));
  });
  for (const auto& [oid, name] : databases) {
    if (!may_be_elsewhere || oid == probe.database_oid || !visited_.contains(oid)) continue;
    rig::Connection session = server_.Connect(name);
    session.Query(kBegin);
    TakeDigest(session, oid, digest_);
  }
  digest_[kShared] = after.second;
}

}  // namespace clogfs::crash
