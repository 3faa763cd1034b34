#include "rig/connection.h"

#include <endian.h>

#include <system_error>

#include "clogengine/base/encoding.h"

namespace clogfs::rig {
namespace {

constexpr uint32_t kProtocol3 = 3 << 16;
constexpr const char* kCannotConnectNow = "57P03";

Wire WireTo(const std::string& socket_directory) try {
  return Wire::ConnectTo(socket_directory);
} catch (const std::system_error& error) {
  throw SqlError(error.what());
}

Row RowIn(ByteView body) {
  Decoder decoder(body);
  Row row(be16toh(decoder.Get<uint16_t>()));
  for (std::string& value : row) {
    const uint32_t size = be32toh(decoder.Get<uint32_t>());
    if (size != UINT32_MAX) value = decoder.Take(size);
  }
  return row;
}

}  // namespace

SqlError ErrorIn(ByteView body) {
  std::map<char, std::string> fields;
  for (std::string field; !(field = TakeString(body)).empty();) fields[field[0]] = field.substr(1);
  std::string text = fields['S'] + ":  " + fields['M'];
  if (fields.contains('D')) text += "\nDETAIL:  " + fields['D'];
  return SqlError(text, fields['C']);
}

Connection::Connection(const std::string& socket_directory, const std::string& database,
                       const Settings& settings, std::chrono::milliseconds patience)
    : patience_(patience), wire_(WireTo(socket_directory)) {
  Settings all = settings;
  all.insert({{"user", kSuperuser}, {"database", database}});
  Message startup;
  Put<uint32_t>(startup.body, htobe32(kProtocol3));
  for (const auto& [name, value] : all) startup.body += name + '\0' + value + '\0';
  startup.body += '\0';
  wire_.Send(startup);
  AwaitAnswer("a new connection");
}

Connection::~Connection() { wire_.Send({'X'}); }

std::vector<Row> Connection::Query(const std::string& sql) {
  wire_.Send({'Q', sql + '\0'});
  return AwaitAnswer(sql);
}

std::vector<Row> Connection::AwaitAnswer(const std::string& asked) try {
  std::vector<Row> rows;
  std::vector<Row> last_rows;
  std::optional<SqlError> error;
  while (const std::optional<Message> message = wire_.Receive(patience_)) {
    switch (message->type) {
      case 'R':
        if (GetAt<uint32_t>(message->body, 0) != 0)
          throw SqlError("pg_hba.conf does not trust the superuser", "28000");
        break;
      case 'D':
        rows.push_back(RowIn(message->body));
        break;
      case 'C':
        last_rows = std::exchange(rows, {});
        break;
      case 'E':
        error = ErrorIn(message->body);
        break;
      case 'Z':
        if (error) throw SqlError(*error);
        return last_rows;
      default:
        break;
    }
  }
  throw error.value_or(SqlError("server closed the connection unexpectedly"));
} catch (const std::system_error&) {
  wire_ = Wire(Descriptor());  // A late answer would be taken for the next one.
  patience_ = {};
  throw SqlError("no answer to: " + asked);
}

std::string Connection::Value(const std::string& sql) {
  const std::vector<Row> rows = Query(sql);
  if (rows.empty()) throw SqlError("no row came of: " + sql);
  return rows[0].at(0);
}

bool TakesConnections(const std::string& socket_directory) try {
  const Connection session(socket_directory, "postgres", {}, std::chrono::seconds(2));
  return true;
} catch (const SqlError& error) {
  return !error.code().empty() && error.code() != kCannotConnectNow;
}

std::string SqlLiteral(const std::string& text) {
  std::string literal = "E'";
  for (const char letter : text) literal.append(letter == '\'' || letter == '\\' ? 2 : 1, letter);
  return literal + "'";
}

}  // namespace clogfs::rig
