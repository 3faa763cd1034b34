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
  std::string_view server;  // None, Admitting, Gated, Deferring, Resting.
  // Unmounting, void unsynced, unlogged changes, provisional. Each is set, cleared, left ('.') or
  // cleared only under protection ('p').
  std::string_view flags;
  bool unlinks_marker = false;
};

constexpr std::string_view kCopyLetters = "LPVU";
constexpr std::string_view kServerLetters = "NAGDR";

// clang-format off
constexpr TransitionRow kTransitionRows[] = {
    {EngineEvent::kReplayed,             "PPPP", "NAGDR", "...."},
    {EngineEvent::kAdopted,              "PPPP", "NAGDR", "...0"},
    {EngineEvent::kAdoptedProvisionally, "PPPP", "NAGDR", "...1"},
    {EngineEvent::kVoided,               "VVVU", "NAGDR", ".11.", true},
    {EngineEvent::kVoidedUntilServer,    "UUUU", "NAGDR", ".11.", true},
    {EngineEvent::kVoidSynced,           "LPVU", "NAGDR", ".0.."},
    {EngineEvent::kAllSynced,            "LPVU", "NAGDR", "..p."},
    {EngineEvent::kServerRead,           "LPVU", "AAAAA", "...."},
    {EngineEvent::kServerAdmitted,       "LPVU", "NGGDR", "...0"},
    {EngineEvent::kServerRefused,        "LPVU", "RRRRR", "...."},
    {EngineEvent::kServerWroteControl,   "LPVU", "NADDR", "...."},
    {EngineEvent::kServerLeftMounts,     "LPVU", "NNNNN", "...."},
    {EngineEvent::kServerExited,         "LPVU", "NRRRR", "...."},
    {EngineEvent::kRewindBegan,          "LPVU", "RRRRR", "...."},
    {EngineEvent::kUnmountBegan,         "LPVU", "NAGDR", "1..."},
    {EngineEvent::kUnmountCancelled,     "LPVU", "NAGDR", "0..."},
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
      EXPECT_TRUE(state.GatedServerRuns());
      EXPECT_TRUE(row.event == EngineEvent::kServerWroteControl ||
                  row.event == EngineEvent::kUnmountCancelled);
    }
  }
}

}  // namespace
}  // namespace clogfs
