#include "crash/search/trial.h"

#include <fmt/format.h>
#include <unistd.h>

#include "crash/stage/stage.h"
#include "crash/states/builder.h"
#include "fusefs/ipc/fields.h"
#include "rig/overlay.h"
#include "rig/sandbox.h"

namespace clogfs::crash {
namespace {

constexpr const char* kBase = "base";
constexpr int kTimesAsLong = 20;
constexpr std::chrono::seconds kLeastTime(10);
constexpr size_t kMostSaid = 4000;

}  // namespace

void PrepareStates(const History& history) {
  std::filesystem::create_directory(kBase);
  BuildBase(history, kBase);
}

// A state's changes are kept in memory if all states together then take a small part of it.
void LayOut(const History& history, const State& state, const std::optional<ServerChoice>& server,
            const rig::Path& changes, size_t sharers) {
  const uint64_t share = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4 / sharers;
  if (history.trace().manifest().most_file_bytes < share / 4)
    rig::MountMemory(changes, fmt::format("size={}", share));
  SetStage(server);
  rig::MountOverlay(kBase, changes, kRoot);
  BuildState(history, state, kRoot);
}

Trials::Trials(const Experiment& experiment, const History& history, std::optional<Ledger> ledger,
               size_t jobs)
    : experiment_(experiment),
      history_(history),
      ledger_(std::move(ledger)),
      jobs_(jobs),
      touched_(experiment.server ? NumbersTouched(history) : std::set<uint32_t>()) {}

void Trials::RequireSoundWithNoCrash() {
  const auto start = std::chrono::steady_clock::now();
  if (const std::optional<Failure> failure = Try(NoCrash(history_)))
    throw Problem("the cluster is not sound, with no crash", failure->said);
  const auto took = std::chrono::steady_clock::now() - start;
  limits_.timeout =
      std::min(limits_.timeout,
               std::max(kLeastTime, std::chrono::ceil<std::chrono::seconds>(kTimesAsLong * took)));
}

std::optional<Failure> Trials::Try(const State& state) const {
  const rig::Path changes = fmt::format("changes-{}", getpid());
  create_directory(changes);
  const std::optional<Json> answer = Isolated([&] {
    if (state.point == NoCrash(history_).point) rig::LeaveTheNetwork();
    LayOut(history_, state, experiment_.server, changes, jobs_);
    std::optional<Failure> failure = Judge(state);
    if (failure) failure->said.resize(std::min(failure->said.size(), kMostSaid));
    return ToJson(failure);
  });
  remove_all(changes);
  if (!answer) throw Problem("a check was killed", "", "It may have killed its parent.");
  return FromJson<std::optional<Failure>>(*answer);
}

std::optional<Failure> Trials::Judge(const State& state) const {
  const bool has_crashed = state.point != NoCrash(history_).point;
  // It ends with the namespace, sooner than it could be stopped.
  Server* server = experiment_.server ? new Server(*experiment_.server, limits_.timeout) : nullptr;
  std::optional<Examination> examination;
  if (server != nullptr) {
    if (std::optional<Failure> failure = server->Recover()) return failure;
    examination.emplace(*server, touched_);
  }
  if (ledger_) {
    if (auto failure = examination->CompareWith(*ledger_, state.point)) return failure;
  }
  if (!experiment_.check.empty()) {
    if (examination) examination->Disconnect();
    const Ending ending =
        RunWithin(limits_, LaunchOf({"sh", "-c", experiment_.check}, experiment_.server));
    if (!has_crashed) RequireSuccess("the check", ending);
    if (ending.Failed())
      return Failure{"check",
                     ending.output + (ending.output.empty() ? "It " : "\nIt ") + ending.how + "."};
  }
  if (ledger_ || experiment_.check.empty()) {
    if (std::optional<Failure> failure = examination->TryEverything()) return failure;
  }
  if (has_crashed) return std::nullopt;
  if (server != nullptr) server->Stop();
  RequireNoProcessLeft("the check");
  return std::nullopt;
}

}  // namespace clogfs::crash
