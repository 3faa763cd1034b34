// Every state of the engine against every event.

#include "clogengine/rules/transitions.h"

#include <gtest/gtest.h>

#include <string_view>
#include <vector>

namespace clogfs {
namespace {

// A column for each value, in the order of its declaration, says what that becomes.
struct TransitionRow {
  EngineEvent event;
  std::string_view copy;    // Loading, Protected, Void, void Until a server.
  std::string_view server;  // None, Admitting, Gated, Deferring, Resting, awaiting 2 or 1.
  // Unmounting, void unsynced, unlogged changes, provisional. Each is set, cleared, left ('.') or
  // cleared only under protection ('p').
  std::string_view flags;
  bool unlinks_marker = false;
};

constexpr std::string_view kCopyLetters = "LPVU";
constexpr std::string_view kServerLetters = "NAGDR21";

// clang-format off
constexpr TransitionRow kTransitionRows[] = {
    {EngineEvent::kReplayed,             "PPPP", "NAGDR21", "...."},
    {EngineEvent::kAdopted,              "PPPP", "NAGDR21", "...0"},
    {EngineEvent::kAdoptedProvisionally, "PPPP", "NAGDR21", "...1"},
    {EngineEvent::kVoided,               "VVVU", "NAGDR21", ".11.", true},
    {EngineEvent::kVoidedUntilServer,    "UUUU", "NAGDR21", ".11.", true},
    {EngineEvent::kVoidSynced,           "LPVU", "NAGDR21", ".0.."},
    {EngineEvent::kAllSynced,            "LPVU", "NAGDR21", "..p."},
    {EngineEvent::kServerRead,           "LPVU", "AAAAAAA", "...."},
    {EngineEvent::kServerAdmitted,       "LPVU", "NGGDR21", "...0"},
    {EngineEvent::kServerRefused,        "LPVU", "RRRRRRR", "...."},
    {EngineEvent::kServerWroteControl,   "LPVU", "NADDR21", "...."},
    {EngineEvent::kServerCheckpointed,   "LPVU", "NADDR1D", "...."},
    {EngineEvent::kServerLeftMounts,     "LPVU", "NNNNNNN", "...."},
    {EngineEvent::kServerExited,         "LPVU", "NRRRRRR", "...."},
    {EngineEvent::kRewindBegan,          "LPVU", "RRRRRRR", "...."},
    {EngineEvent::kUnmountBegan,         "LPVU", "NAGDR21", "1..."},
    {EngineEvent::kUnmountCancelled,     "LPVU", "NAGDR21", "0..."},
};
// clang-format on
static_assert(std::size(kTransitionRows) ==
              static_cast<size_t>(EngineEvent::kUnmountCancelled) + 1);

std::vector<EngineState> EveryEngineState() {
  std::vector<EngineState> states;
  for (unsigned n = 0; n < 16 * kCopyLetters.size() * kServerLetters.size(); ++n) {
    states.push_back({EngineState::Copy(n / 16 % 4), EngineState::Server(n / 64), (n & 1) != 0,
                      (n & 2) != 0, (n & 4) != 0, (n & 8) != 0});
  }
  return states;
}

TEST(Transitions, FollowTheTableFromEveryState) {
  for (const TransitionRow& row : kTransitionRows) {
    for (const EngineState& state : EveryEngineState()) {
      const auto flag = [&](size_t column, bool before) {
        if (row.flags[column] == 'p') return before && state.copy != EngineState::Copy::kProtected;
        return row.flags[column] == '.' ? before : row.flags[column] == '1';
      };
      const EngineState expected{
          EngineState::Copy(kCopyLetters.find(row.copy[static_cast<size_t>(state.copy)])),
          EngineState::Server(kServerLetters.find(row.server[static_cast<size_t>(state.server)])),
          flag(0, state.unmounting),
          flag(1, state.void_unsynced),
          flag(2, state.unlogged_changes),
          flag(3, state.provisional)};
      const Transition next = Next(state, row.event);
      ASSERT_EQ(next.state, expected) << "row " << &row - kTransitionRows;
      ASSERT_EQ(next.unlinks_marker, row.unlinks_marker);
    }
  }
}

TEST(Transitions, OnlyAServersOwnWriteOrACancelledUnmountStartsDeferring) {
  for (const TransitionRow& row : kTransitionRows) {
    for (const EngineState& state : EveryEngineState()) {
      if (state.MayDefer() || !Next(state, row.event).state.MayDefer()) continue;
      EXPECT_TRUE(state.GatedServerRuns() || state.CheckpointsAwaited() == 1);
      EXPECT_TRUE(row.event == EngineEvent::kServerWroteControl ||
                  row.event == EngineEvent::kServerCheckpointed ||
                  row.event == EngineEvent::kUnmountCancelled);
    }
  }
}

}  // namespace
}  // namespace clogfs
