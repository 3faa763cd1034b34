#include "crash/postgres/examination.h"

#include <fmt/format.h>

#include "clogengine/base/numbers.h"
#include "crash/postgres/relations.h"

namespace clogfs::crash {

std::set<uint32_t> NumbersTouched(const History& history) {
  std::set<uint32_t> numbers;
  const auto add = [&](NodeId node) {
    const rig::Path path = history.PathOf(node, kNever);
    // Every start removes this cache.
    if (path.filename().native().starts_with("pg_internal.init")) return;
    for (const rig::Path& part : path) numbers.insert(LeadingNumber<uint32_t>(part.native()));
  };
  for (NodeId node = kRootNode; node < history.nodes(); ++node) {
    if (history.HasChanged(node, kNever)) add(node);
  }
  for (const NameChange& change : history.changes()) {
    if (change.position >= history.trace().manifest().base) add(change.operation.node);
  }
  return numbers;
}

std::optional<Failure> Examination::InEachDatabase(
    const std::function<void(rig::Connection&, const Database&)>& work) {
  std::string place;
  try {
    if (sessions_.empty()) {
      rig::Connection first = server_.ConnectAnywhere();
      sessions_.emplace(first.Value("select current_database()"), std::move(first));
    }
    for (const Database& database : DatabasesOf(sessions_.begin()->second)) {
      place = fmt::format("In database {}: ", database.name);
      if (!sessions_.contains(database.name)) {
        if (!touched_.contains(std::stoul(database.oid))) continue;
        sessions_.emplace(database.name, server_.Connect(database.name));
      }
      work(sessions_.at(database.name), database);
    }
  } catch (const rig::SqlError& error) {
    const std::string complaints = error.code().empty() ? server_.Complaints() : "";
    return Failure{"server", place + error.what() + (complaints.empty() ? "" : "\n" + complaints)};
  } catch (const Disagreement& disagreement) {
    return Failure{"data", place + disagreement.what()};
  }
  return std::nullopt;
}

std::optional<Failure> Examination::CompareWith(const Ledger& ledger, Position point) {
  if (!ledger.KnowsWhatIsRightAt(point)) return std::nullopt;
  Digest found;
  std::optional<Failure> failure =
      InEachDatabase([&](rig::Connection& session, const Database& in) {
        session.Query("begin");
        TakeDigest(session, in.oid, found, std::bind_front(&Ledger::EverChanges, &ledger));
        session.Query("rollback");
      });
  if (failure) return failure;
  has_read_tables_ = true;
  const std::optional<std::string> objection = ledger.Objection(point, found);
  return objection ? std::optional(Failure{"data", *objection}) : std::nullopt;
}

std::optional<Failure> Examination::TryEverything() {
  return InEachDatabase([this](rig::Connection& session, const Database&) {
    TryRelations(session, server_.version(), touched_, has_read_tables_);
  });
}

}  // namespace clogfs::crash
