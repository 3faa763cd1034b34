#include "lab/connection.h"

#include <poll.h>

#include <array>

namespace clogfs::lab {
namespace {

PGconn* Connect(const std::string& socket_directory, const std::string& database) {
  const std::array<const char*, 5> keys = {"host", "port", "user", "dbname", nullptr};
  const std::array<const char*, 5> values = {socket_directory.c_str(), kPort, kSuperuser,
                                             database.c_str(), nullptr};
  return PQconnectdbParams(keys.data(), values.data(), 0);
}

using Result = std::unique_ptr<PGresult, void (*)(PGresult*)>;

// PQexec with a time limit. A server that has lost a multixact's offset waits for it for ever, and
// where no statement_timeout can interrupt it.
Result Execute(PGconn* session, const std::string& sql, int timeout_ms) {
  Result last(nullptr, PQclear);
  if (PQsendQuery(session, sql.c_str()) == 0) return last;
  while (true) {
    while (PQisBusy(session) != 0) {
      pollfd readable{PQsocket(session), POLLIN, 0};
      if (poll(&readable, 1, timeout_ms) == 0) throw SqlError("no answer to: " + sql);
      if (PQconsumeInput(session) == 0) throw SqlError(PQerrorMessage(session));
    }
    PGresult* next = PQgetResult(session);
    if (next == nullptr) return last;
    last.reset(next);
  }
}

}  // namespace

Connection::Connection(const std::string& socket_directory, const std::string& database)
    : session_(Connect(socket_directory, database), PQfinish) {
  if (PQstatus(session_.get()) != CONNECTION_OK) throw SqlError(PQerrorMessage(session_.get()));
  PQsetNoticeProcessor(
      session_.get(), [](void*, const char*) {}, nullptr);
}

std::vector<Row> Connection::Query(const std::string& sql) {
  const Result result = Execute(session_.get(), sql, static_cast<int>(patience_.count()));
  const ExecStatusType status = PQresultStatus(result.get());
  if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) {
    throw SqlError(PQerrorMessage(session_.get()));
  }
  std::vector<Row> rows(PQntuples(result.get()));
  for (int row = 0; row < PQntuples(result.get()); ++row) {
    for (int column = 0; column < PQnfields(result.get()); ++column) {
      rows[row].emplace_back(PQgetvalue(result.get(), row, column));
    }
  }
  return rows;
}

std::string Connection::Value(const std::string& sql) {
  const std::vector<Row> rows = Query(sql);
  if (rows.empty()) throw SqlError("no row came of: " + sql);
  return rows[0].at(0);
}

}  // namespace clogfs::lab
