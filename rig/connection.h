#pragma once

#include <chrono>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "rig/wire.h"

namespace clogfs::rig {

inline constexpr const char* kSuperuser = "postgres";

using Settings = std::map<std::string, std::string>;
using Row = std::vector<std::string>;  // NULL is the empty string.

class SqlError : public std::runtime_error {
 public:
  explicit SqlError(const std::string& message, std::string code = {})
      : std::runtime_error(message), code_(std::move(code)) {}

  // The SQLSTATE. Empty if the server did not answer.
  const std::string& code() const { return code_; }

 private:
  std::string code_;
};

// The error in the body of a server's message.
SqlError ErrorIn(ByteView body);

// A session as the superuser, whom the server must trust. Every call throws SqlError on failure.
class Connection {
 public:
  Connection(const std::string& socket_directory, const std::string& database,
             const Settings& settings = {},
             std::chrono::milliseconds patience = std::chrono::seconds(90));
  Connection(Connection&&) = default;
  Connection& operator=(Connection&&) = default;
  ~Connection();

  // The rows of the last statement.
  std::vector<Row> Query(const std::string& sql);
  // The first value of the first row.
  std::string Value(const std::string& sql);
  int64_t Number(const std::string& sql) { return std::stoll(Value(sql)); }

  // How long to wait for an answer. A server that has lost a multixact's offset waits for it for
  // ever, and where no statement_timeout can interrupt it.
  void set_patience(std::chrono::milliseconds patience) { patience_ = patience; }

 private:
  std::vector<Row> AwaitAnswer(const std::string& asked);

  std::chrono::milliseconds patience_;
  Wire wire_;
};

// Whether a server listens there, and is neither starting nor stopping.
bool TakesConnections(const std::string& socket_directory);

// `text` as a constant in SQL.
std::string SqlLiteral(const std::string& text);

}  // namespace clogfs::rig
