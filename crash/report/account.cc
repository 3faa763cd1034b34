#include "crash/report/account.h"

#include <fmt/format.h>

#include "crash/states/shrink.h"

namespace clogfs::crash {
namespace {

constexpr size_t kLongestMark = 100;

class Narrator {
 public:
  Narrator(const History& history, Position point) : history_(history), point_(point) {}

  Account Tell(const std::vector<Loss>& losses) {
    trace_.Forward(manifest_.start, point_, std::bind_front(&Narrator::Follow, this));
    Account account{When(), last_ ? Deed(*last_) : ""};
    for (const Loss& loss : losses)
      account.lost.push_back(loss.grain == Loss::Grain::kName ? OfName(loss) : OfContent(loss));
    return account;
  }

 private:
  void Follow(Position position, const Operation& one) {
    if (one.kind == Operation::kStatement) {
      if (one.size > 0) statement_ = one;
      statement_has_ended_ = one.size == 0;
    } else if (one.node == kMarksNode) {
      if (one.kind == Operation::kWrite) mark_ = one;
      // The script's commit has been acknowledged.
      statement_has_ended_ |= one.kind == Operation::kZero;
    } else if (one.kind != Operation::kDescribe) {
      last_ = position;
      if (trace_.ActorOf(one) != "the checkpointer") return;
      // It goes on to tidy up after its last write of pg_control.
      const std::string path = one.node != kNoNode ? PathOf(one.node) : "";
      if (one.kind == Operation::kSync && path == "global/pg_control") {
        is_in_a_checkpoint_ = false;
      } else if (!path.starts_with("pg_wal") && !path.starts_with("pg_xlog")) {
        is_in_a_checkpoint_ |= one.kind == Operation::kWrite || one.kind == Operation::kSync;
      }
    }
  }

  std::string When() const {
    std::string when;
    if (statement_) {
      when = (statement_has_ended_ ? "after " : "during ") +
             StatementInWords(statement_->offset, trace_.PayloadOf(*statement_));
    }
    if (mark_) {
      std::string lines = trace_.PayloadOf(*mark_);
      lines.resize(lines.find_last_not_of("\r\n") + 1);
      when += fmt::format("{}after the mark \"{}\"", when.empty() ? "" : ", ",
                          lines.substr(lines.rfind('\n') + 1, kLongestMark));
    }
    if (when.empty()) when = point_ == manifest_.end ? "after the workload" : "before any mark";
    return is_in_a_checkpoint_ ? when + ", inside a checkpoint" : when;
  }

  // Under PostgreSQL, from its data directory, as its own messages have it.
  std::string Shown(const std::string& path) const {
    constexpr std::string_view kData = "data/";
    if (path == ".") return "$CRASH_DIR";
    if (manifest_.bindir.empty()) return path;
    return path.starts_with(kData) ? path.substr(kData.size()) : "$CRASH_DIR/" + path;
  }
  std::string PathOf(NodeId node) const { return Shown(history_.PathOf(node, point_)); }
  std::string PathOf(const Entry& entry) const { return Shown(history_.PathOf(entry, point_)); }

  std::string Deed(Position position) const {
    const Operation one = trace_.At(position);
    const std::string& actor = trace_.ActorOf(one);
    if (one.kind == Operation::kSyncAll) return actor + " synced the filesystem";
    if (!one.ChangesNames()) {
      const char* verb = one.kind == Operation::kSync     ? "synced"
                         : one.kind == Operation::kResize ? "resized"
                                                          : "wrote";
      return fmt::format("{} {} {}", actor, verb, Shown(history_.PathOf(one.node, position)));
    }
    const Entries& entries = history_.changes()[history_.ChangeAt(position)].entries;
    return fmt::format("{} {} {}{}", actor, WordsFor(one.kind).second, PathOf(entries.front()),
                       entries.size() > 1 ? " to " + PathOf(entries.back()) : "");
  }

  static std::pair<const char*, const char*> WordsFor(Operation::Kind kind) {
    if (kind == Operation::kCreate) return {"create", "created"};
    if (kind == Operation::kLink) return {"link", "linked"};
    return kind == Operation::kRename ? std::pair{"rename", "renamed"}
                                      : std::pair{"remove", "removed"};
  }

  LossAccount OfName(const Loss& loss) const {
    const NameChange& change = history_.changes()[history_.ChangeAt(loss.from)];
    const auto [what, done] = WordsFor(change.operation.kind);
    const std::string& actor = trace_.ActorOf(change.operation);
    const bool moves = change.entries.size() > 1;
    return {PathOf(change.entries.back()), what, actor, 1,
            fmt::format("{} was {}{} by {}, and its folder was {} synced",
                        PathOf(change.entries.front()), done,
                        moves ? " to " + PathOf(change.entries.back()) : "", actor,
                        change.durable_from > manifest_.end ? "never" : "not yet")};
  }

  LossAccount OfContent(const Loss& loss) const {
    const std::vector<Position> lost = OperationsLost(trace_, loss, point_);
    const Operation first = trace_.At(lost.empty() ? loss.from : lost.front());
    bool is_synced_later = false;
    trace_.Forward(point_, manifest_.end, [&](Position, const Operation& one) {
      is_synced_later |= one.kind == Operation::kSyncAll ||
                         (one.kind == Operation::kSync && one.node == loss.node);
    });
    const char* what = !loss.IsTorn()                      ? "data"
                       : loss.grain == Loss::Grain::kBlock ? "blocks"
                                                           : "sectors";
    std::string text = fmt::format("{} was {} by {} and {} synced", PathOf(loss.node),
                                   first.kind == Operation::kResize ? "resized" : "written",
                                   trace_.ActorOf(first), is_synced_later ? "not yet" : "never");
    if (loss.IsTorn()) {
      text +=
          fmt::format(": {} {} from byte {} to {} missed the disk",
                      loss.seed == 0 || loss.end - loss.begin <= loss.UnitBytes() ? "the" : "some",
                      what, loss.begin, loss.end - 1);
    } else if (lost.size() > 1) {
      text += fmt::format(": its last {} writes are lost", lost.size());
    }
    return {PathOf(loss.node), what, trace_.ActorOf(first), lost.size(), text};
  }

  const History& history_;
  const Trace& trace_ = history_.trace();
  const Manifest& manifest_ = trace_.manifest();
  const Position point_;

  std::optional<Operation> statement_;
  bool statement_has_ended_ = false;
  std::optional<Operation> mark_;
  std::optional<Position> last_;
  bool is_in_a_checkpoint_ = false;
};

}  // namespace

Account AccountOf(const History& history, const State& state) {
  return Narrator(history, state.point).Tell(state.losses);
}

}  // namespace clogfs::crash
