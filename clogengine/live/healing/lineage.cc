#include "clogengine/live/healing/lineage.h"

#include <algorithm>

namespace clogfs {
namespace {

// A starting server writes postmaster.pid a moment before it reads pg_control.
constexpr auto kServerStartGrace = std::chrono::seconds(2);
constexpr auto kLifeOfAComparison = std::chrono::seconds(1);

}  // namespace

// In this order: a server that ran without clogfs and has just gone left its mark on pg_control.
LineageFacts Lineage::FactsAbout(const SecondCopy& copy) {
  const bool ungated_server_runs = lifecycle_.UngatedServerRuns();
  return {control_.IsRecordedIn(copy), ungated_server_runs};
}

LineageFacts Lineage::FactsAtRecovery(const SecondCopy* copy) {
  // A server that uses the mounts and is not gated is waiting for its first read of the gate.
  const std::shared_ptr<Server> server = lifecycle_.RunningServer();
  const EngineState state = lifecycle_.Now();
  // Under a live server, a backup_label is that of a backup being taken.
  return {.control_is_recorded = copy != nullptr && control_.IsRecordedIn(*copy),
          .ungated_server_runs = server && (state.Attaching() || !server->UsesMounts()),
          .has_backup_label = !state.GatedServerRuns() && world_.files.data->Stat("backup_label")};
}

std::shared_ptr<SecondCopy> Lineage::TrustedCopy() {
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  return copy && !DoubtAbout(FactsAbout(*copy)) ? copy : nullptr;
}

bool Lineage::KeepOrVoid(const SecondCopy& copy) {
  LineageFacts facts;
  world_.clock.WaitUntil(lifecycle_.changes(), kServerStartGrace, [&] {
    facts = FactsAbout(copy);
    return !facts.ungated_server_runs;
  });
  const std::optional<const char*> doubt = DoubtAbout(facts);
  if (lifecycle_.Copy().get() != &copy) return false;
  if (!doubt) return true;
  lifecycle_.VoidUntilServer(*doubt);
  world_.kernel_cache.StartDropping();
  return false;
}

WalComparison Lineage::CompareWithWal(SecondCopy& copy) {
  const std::optional<ControlFile> control = ParseControlFile(control_.Image(), world_.version);
  if (!control || lifecycle_.Now().provisional) return {{}, {.confirmed = false}};
  WalComparison comparison{Witness::Of(*control, world_.read_wal)};
  comparison.check = CheckCopy(comparison.witness, copy);
  const auto lacks_it = [](const WalOutcomes& wal) { return wal.has_files && !wal.readable; };
  const std::optional<WalOutcomes>& wal = comparison.witness.wal;
  comparison.check.lacks_checkpoint = wal ? lacks_it(*wal) : lacks_it(world_.read_wal(*control));
  return comparison;
}

std::shared_ptr<const WalComparison> Lineage::CompareWithWalLately(SecondCopy& copy) {
  const std::lock_guard lock(comparison_mutex_);
  if (last_compared_.lock() != copy.log() || world_.clock.Now() >= comparison_expires_) {
    last_comparison_ = std::make_shared<const WalComparison>(CompareWithWal(copy));
    last_compared_ = copy.log();
    comparison_expires_ = world_.clock.Now() + kLifeOfAComparison;
  }
  return last_comparison_;
}

void Lineage::Lose(SecondCopy& copy, const CopyCheck& check) {
  if (lifecycle_.Copy().get() != &copy || lifecycle_.Now().Resting()) return;
  for (const PagesRecord& record : check.corrections) journal_.LogAndPublish(copy, record);
  lifecycle_.VoidUntilServer(kRestoredFiles);
  world_.kernel_cache.StartDropping();
}

}  // namespace clogfs
