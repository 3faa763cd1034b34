// A crash state: a point in the trace, and what is lost of all that was not durable by then.

#pragma once

#include "crash/states/history.h"

namespace clogfs::crash {

struct Loss {
  enum class Grain {
    kFile,  // Every change to the content from `from` on.
    // Each block or sector in the range is as it was at some time from `from` on, as the page
    // cache may have written it out. Truncations survive.
    kBlock,
    kSector,
    kName,  // The change at `from`, and those that depend on it.
  };

  bool IsTorn() const { return grain == Grain::kBlock || grain == Grain::kSector; }
  uint64_t UnitBytes() const { return grain == Grain::kBlock ? 4096 : 512; }

  Grain grain = Grain::kFile;
  NodeId node = kNoNode;
  Position from = 0;
  // The rest is for a torn file.
  Position last = 0;  // Its last change.
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t seed = 0;        // With 0, all of the range is lost.
  bool keeps_size = false;  // What is lost at the file's end then reads as zeros.
};

struct State {
  Position point = 0;
  std::vector<Loss> losses;
};

void Fields(Loss& loss, const auto& field) {
  field("grain", loss.grain);
  field("node", loss.node);
  field("from", loss.from);
  if (!loss.IsTorn()) return;
  field("last", loss.last);
  field("begin", loss.begin);
  field("end", loss.end);
  field("seed", loss.seed);
  field("keeps_size", loss.keeps_size);
}

void Fields(State& state, const auto& field) {
  field("point", state.point);
  field("losses", state.losses);
}

// All that can be lost at a point, as one Loss for each file and for each change of names. Files
// come first, and those have `last`, `begin` and `end` too.
std::vector<Loss> AtRisk(const History& history, Position point);

std::vector<bool> SurvivingNames(const History& history, const State& state);

// Calls `visit` for each part that survives of a change to a file's content, the last change first.
// A resize has no parts, and is visited whole. An empty part only says that the file reaches so
// far.
using PartVisitor = std::function<void(Position, const Operation&, uint64_t begin, uint64_t end)>;
void ForEachSurvivingPart(const Trace& trace, const State& state, Position from,
                          const PartVisitor& visit);

// The same for two states in which the same operations survive.
uint64_t SignatureOf(const History& history, const State& state);

}  // namespace clogfs::crash
