#pragma once

#include <libpq-fe.h>

#include <chrono>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace clogfs::lab {

class SqlError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using Row = std::vector<std::string>;  // NULL is the empty string.

// A session as the superuser. Every call throws SqlError on failure.
class Connection {
 public:
  Connection(const std::string& socket_directory, const std::string& database);

  // The rows of the last statement.
  std::vector<Row> Query(const std::string& sql);
  // The first value of the first row.
  std::string Value(const std::string& sql);
  int64_t Number(const std::string& sql) { return std::stoll(Value(sql)); }

  // How long to wait for an answer.
  void set_patience(std::chrono::milliseconds patience) { patience_ = patience; }

 private:
  std::chrono::milliseconds patience_ = std::chrono::seconds(90);
  std::unique_ptr<PGconn, void (*)(PGconn*)> session_;
};

inline constexpr const char* kSuperuser = "postgres";
inline constexpr const char* kPort = "5432";  // Only names the socket: nothing listens on TCP.

}  // namespace clogfs::lab
