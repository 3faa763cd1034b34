#include "crash/postgres/tap.h"

#include <sys/socket.h>

#include <algorithm>
#include <thread>

#include "rig/cluster.h"

namespace clogfs::crash {
namespace {

constexpr std::chrono::seconds kTimeToEnd(30);

// Without one, it is the user's name.
std::string DatabaseIn(ByteView startup) {
  rig::Settings parameters;
  startup.remove_prefix(std::min(startup.size(), sizeof(uint32_t)));
  for (std::string name; !(name = rig::TakeString(startup)).empty();)
    parameters[name] = rig::TakeString(startup);
  return parameters[parameters["database"].empty() ? "user" : "database"];
}

// Empty for a message that begins no statement.
std::optional<std::string> StatementIn(const rig::Message& message) {
  ByteView body = message.body;
  switch (message.type) {
    case 'P':
      rig::TakeString(body);
      [[fallthrough]];
    case 'Q':
      return rig::TakeString(body);
    case 'B':
      return "a prepared statement";
    case 'F':
      return "a call on a large object";
    default:
      return std::nullopt;
  }
}

}  // namespace

Tap::Tap(const rig::Path& entrance, rig::Path server, StatementListener& listener)
    : entrance_(rig::Wire::ListenIn(entrance)), server_(std::move(server)), listener_(listener) {
  for (const auto& socket : std::filesystem::directory_iterator(entrance))
    rig::GiveToClusterUser(socket);
  std::thread(&Tap::Accept, this).detach();
}

void Tap::Accept() {
  while (Descriptor client{accept4(entrance_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    try {
      const std::lock_guard lock(mutex_);
      sessions_.push_back({rig::Wire(std::move(client)), rig::Wire::ConnectTo(server_)});
      std::thread(&Tap::RelayRequests, this, std::ref(sessions_.back())).detach();
    } catch (const std::system_error&) {
      // The server is down, and psql will say so.
    }
  }
}

// A session that ends drops its temporary tables, in a commit of its own. The server closes its
// socket only after that.
void Tap::Tell(const std::function<void()>& news) {
  std::unique_lock lock(mutex_);
  session_ended_.wait_for(lock, kTimeToEnd, [this] {
    return std::ranges::none_of(sessions_, [](const Session& one) {
      return !one.has_ended && one.client.OtherEndHasGone();
    });
  });
  try {
    if (!failure_) news();
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
}

void Tap::RelayRequests(Session& session) {
  std::optional<rig::Message> message = session.client.ReceiveStartup();
  if (message) session.database = DatabaseIn(message->body);
  std::thread(&Tap::RelayAnswers, this, std::ref(session)).detach();
  for (; message; message = session.client.Receive()) {
    if (const std::optional<std::string> text = StatementIn(*message)) {
      Tell([&] {
        if (!std::exchange(session.is_in_a_statement, true))
          listener_.BeforeStatement(session.database, *text);
      });
    }
    session.server.Send(*message);
  }
  session.server.Finish();
}

void Tap::RelayAnswers(Session& session) {
  bool was_in_a_block = false;
  int commands = 0;
  std::string error;
  while (const std::optional<rig::Message> message = session.server.Receive()) {
    commands += message->type == 'C' ? 1 : 0;
    if (message->type == 'E') error = rig::ErrorIn(message->body).what();
    if (message->type == 'Z') {
      const bool is_in_a_block = message->body != "I";
      Tell([&] {
        if (!std::exchange(session.is_in_a_statement, false))
          return listener_.BetweenStatements(session.database);
        ++tally_.statements;
        if (!error.empty() && tally_.failures++ == 0) tally_.first_error = error;
        listener_.AfterStatement(session.database,
                                 was_in_a_block && !is_in_a_block && commands == 1);
      });
      was_in_a_block = is_in_a_block;
      commands = 0;
      error.clear();
    }
    session.client.Send(*message);
  }
  session.client.Finish();
  const std::lock_guard lock(mutex_);
  session.has_ended = true;
  session_ended_.notify_all();
}

Tap::Tally Tap::Finish() {
  Tell([this] { listener_.BetweenStatements(""); });
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  return tally_;
}

}  // namespace clogfs::crash
