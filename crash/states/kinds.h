// Sorts operations into kinds: what a program does alike, again and again, to files whose names
// differ only by a number. One bug is usually at home in one kind.

#pragma once

#include <tuple>
#include <unordered_map>

#include "crash/states/state.h"

namespace clogfs::crash {

// "base/16384/2619_fsm" becomes "base/#/#_fsm", and so does a name in hex.
std::string WithoutNumbers(std::string_view text);

using KindId = uint32_t;

class Kinds {
 public:
  explicit Kinds(const History& history) : history_(history) {}

  // By its file, what it does, and who does it. For a mark or a statement, by how it begins.
  KindId Of(const Operation& operation);
  KindId Of(const Loss& loss);

 private:
  uint32_t TextOf(const Operation& operation);
  uint32_t Intern(const std::string& text);

  const History& history_;
  std::map<std::string, uint32_t> texts_;
  std::unordered_map<NodeId, uint32_t> files_;
  std::map<std::tuple<uint32_t, Operation::Kind, ActorId>, KindId> kinds_;
  std::unordered_map<Position, KindId> losses_;
};

}  // namespace clogfs::crash
