#include "lab/crash/scenario.h"

#include <fmt/format.h>

#include <csignal>

#include "clogengine/base/problem.h"
#include "lab/crash/server_faults.h"
#include "lab/crash/timelines.h"

namespace clogfs::lab {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr milliseconds kAimTimeout(2500);

std::vector<std::string> DisksFor(Layout layout) {
  if (layout == Layout::kWalApart) return {"data", "wal"};
  return {"data"};
}

// Whether it takes more of a daemon than to mount and unmount, which is all that the controls do.
bool NeedsRealDaemon(Aim aim) { return aim >= Aim::kTakeover && aim <= Aim::kAfterClearing; }

// Whether the state may rightly be void, or not yet begun, at the cut.
bool LeavesNoState(Aim aim) {
  return aim == Aim::kUnmount || aim == Aim::kAttach || aim == Aim::kAfterUnmount ||
         aim == Aim::kAfterClearing || aim == Aim::kPromotion || aim == Aim::kPointInTimeRecovery;
}

}  // namespace

Shape Shape::Of(uint64_t seed) {
  return {seed % 2 == 1 ? Mode::kCheckpoint : Mode::kStrict, seed / 2 % 2 == 0 ? "ext4" : "xfs",
          static_cast<Layout>(seed % 3), seed % 5 >= 3, seed % 7 >= 5};
}

std::string Shape::Name() const {
  constexpr std::array kLayouts = {"WAL on the same disk", "WAL on another disk", "a standby"};
  return fmt::format("{} mode, {}, {}", ModeName(mode), filesystem,
                     kLayouts.at(static_cast<size_t>(layout)));
}

Scenario::Scenario(const Cluster& prepared, const Path& folder, Subject subject, uint64_t seed,
                   Tally& tally)
    : subject_(subject),
      shape_(Shape::Of(seed)),
      hardware_{prepared.postgres(), folder, shape_.filesystem, DisksFor(shape_.layout)},
      dice_(seed),
      tally_(tally),
      sights_(prepared) {
  create_directory(folder);
  for (const std::string& disk : hardware_.disks)
    MakeImage(hardware_.Image(disk), shape_.filesystem);
  Install(prepared);
}

Scenario::~Scenario() {
  tally_[kAcknowledgedCommits] += ledger_.AcknowledgedCommits();
  machine_.reset();
  primary_.reset();
  std::error_code left_for_the_sandbox;
  remove_all(hardware_.folder, left_for_the_sandbox);
}

void Scenario::Install(const Cluster& prepared) {
  Machine machine(hardware_, Machine::Images::kLive, dice_);
  if (shape_.layout == Layout::kStandby) {
    primary_ = std::make_unique<Cluster>(hardware_.postgres, hardware_.folder / "primary");
    primary_->InitializeAsCopyOf(prepared);
    // Both recoveries of the standby need the same WAL from it.
    primary_->KeepWal();
    primary_->Start();
    machine.server().InitializeAsStandbyOf(*primary_);
    return;
  }
  machine.server().InitializeAsCopyOf(prepared);
  if (shape_.layout == Layout::kWalApart)
    machine.server().MoveWal(hardware_.MountPoint("wal") / "wal");
}

void Scenario::Boot() {
  machine_ = std::make_unique<Machine>(hardware_, Machine::Images::kLive, dice_);
}

// The smallest cache and log, so that the catalog is flushed and the log reused under load.
std::vector<std::string> Scenario::MountOptions() const {
  return {"--mode", std::string(ModeName(shape_.mode)), "--cache-mib", "1", "--log-mib", "4"};
}

void Scenario::MountSubject() {
  if (subject_ == Subject::kNativeOnly) return;
  std::vector<std::string> command = {ClogfsBinary(), "mount"};
  if (subject_ == Subject::kUnsafeControl)
    command = {OwnProgram(), "altered-mount", "--lying-disk"};
  const std::vector<std::string> options = MountOptions();
  command.insert(command.end(), options.begin(), options.end());
  machine_->MountClogfs(command);
}

void Scenario::Recover() {
  if (machine_) return;
  Boot();
  MountSubject();
  const bool after_cut = seen_natively_.has_value();
  const Observation seen =
      CheckRecovery(machine_->server(), primary_.get(), ledger_, tally_, "through clogfs");
  if (after_cut && seen.parts != seen_natively_->parts) {
    throw Problem("the two recoveries disagree about a transaction that was in doubt");
  }
  ledger_.Settle(seen);
  if (machine_->clogfs() == nullptr) return;
  const nlohmann::json status = machine_->clogfs()->Status();
  if (status.at("pages_lost") != 0 || !status.at("protected")) {
    throw Problem("clogfs does not protect every page after its recovery", status.dump());
  }
  if (shape_.on_thread_pool && status.at("sync_method") == "io_uring") {
    throw Problem("io_uring could not be forbidden");
  }
  if (!after_cut) return;
  // Adopting loses nothing, so it would hide a log or a catalog that does not survive a cut. The
  // unsafe control's never need to, and it must go on until it loses data.
  may_adopt_ |= subject_ == Subject::kUnsafeControl;
  may_adopt_ |= hardware_.postgres.version < kPostgres95;  // Its WAL cannot confirm the copy.
  if (!std::exchange(may_adopt_, false) && status.at("adoptions") != 0) {
    throw Problem("clogfs did not recover its own state", machine_->clogfs()->said());
  }
  ++tally_[status.at("adoptions") == 0 ? "recoveries that replayed the intent log"
                                       : "recoveries that adopted the native files"];
  tally_["pages that recovery brought into line"] += status.at("pages_healed").get<uint64_t>();
}

Aim Scenario::Cut(Aim aim) {
  const bool in_recovery = aim == Aim::kClogfsRecovery || aim == Aim::kServerRecovery;
  const bool hit = aim == Aim::kPromotion             ? CutDuringPromotion()
                   : aim == Aim::kPointInTimeRecovery ? CutDuringPointInTimeRecovery()
                   : in_recovery && !machine_         ? CutDuringRecovery(aim)
                                                      : CutUnderLoad(aim);
  machine_.reset();
  // The gate skips its barrier when a standby, or a server that begins its recovery again, writes
  // pg_control, so that image can outlive its record.
  may_adopt_ |= LeavesNoState(aim) || aim == Aim::kServerRecovery || primary_;
  for (const std::string& disk : hardware_.disks) {
    CopyImage(hardware_.Image(disk), hardware_.ImageAtCut(disk));
  }
  Machine native(hardware_, Machine::Images::kSnapshotAtCut, dice_);
  seen_natively_ =
      CheckRecovery(native.server(), primary_.get(), ledger_, tally_, "on the native files");
  return hit ? aim : Aim::kAnyMoment;
}

void Scenario::DisturbDaemon() {
  if (subject_ != Subject::kClogfs || dice_.Percent(50)) return;
  for (uint64_t events = dice_.Between(1, 3); events > 0; --events) {
    if (const uint64_t roll = dice_.Between(1, 10); roll <= 4) {
      daemon_.KillAndAwaitReplacement(Victim::kWorker);
      ++tally_["workers killed and replaced under load"];
    } else if (roll <= 7) {
      daemon_.KillAndAwaitReplacement(Victim::kKeeper);
      ++tally_["keepers killed and replaced under load"];
    } else if (roll == 8 || primary_) {  // An attach would wait until the standby has caught up.
      daemon_.Upgrade();
      ++tally_["upgrades under load"];
    } else {
      daemon_.Unmount();
      daemon_.Attach(MountOptions());
      ++tally_["unmounts and attaches under load"];
    }
    std::this_thread::sleep_for(milliseconds(dice_.Between(0, 150)));
  }
}

// The danger is a server that lives to take a checkpoint, which must not pass the pages whose
// fsyncs the dead daemon owed. A busy one seldom does, so at times the clients stop first.
void Scenario::KillDaemonAndClearMounts(Workload& load) {
  const Cluster& server = machine_->server();
  const bool idle = !primary_ && dice_.Percent(60);
  if (idle) {
    load.Finish();
    server.Connect().Query("select burn(5000)");  // Evicts the pages of their last commits.
  }
  server_may_fail_ = !idle;
  daemon_.KillEveryProcess();
  daemon_.Unmount();
  try {
    server.Connect().Query("checkpoint");
    ++tally_["servers that went on after the whole daemon was killed"];
  } catch (const SqlError&) {
    if (idle) throw;
    ++tally_["servers that stopped on dead mounts"];
  }
}

bool Scenario::AwaitCut(Aim aim) {
  LabDisk& disk = machine_->data_disk();
  const std::string trigger = sights_.TriggerFor(aim, machine_->clogfs(), dice_);
  if (trigger.empty()) return false;
  if (aim == Aim::kAttach || aim == Aim::kAfterUnmount) daemon_.Unmount();
  if (aim == Aim::kTakeover || aim == Aim::kKeeperTakeover) {
    LiveDaemon::Strike(daemon_.Await("the daemon"),
                       aim == Aim::kTakeover ? Victim::kWorker : Victim::kKeeper, SIGKILL);
  }
  disk.Command(trigger);

  std::optional<Launch> command;
  if (aim == Aim::kUnmount) command = daemon_.UnmountCommand();
  if (aim == Aim::kAttach) command = daemon_.AttachCommand(MountOptions());
  if (aim == Aim::kUpgrade) command = daemon_.UpgradeCommand();
  if (!command) return Eventually([&] { return disk.PowerIsOff(); }, kAimTimeout);
  // With its disk gone it may never finish, so it is not waited for.
  const Path log = hardware_.folder / "command.log";
  remove(log);
  Process process(*command, log);
  Eventually([&] { return disk.PowerIsOff() || !process.Running(); });
  if (disk.PowerIsOff()) return true;
  if (process.Running() || process.Wait() != 0) {
    throw Problem(fmt::format("{} failed or hung while the power was on", command->command.at(1)),
                  ReadFile(log));
  }
  return false;
}

std::unique_ptr<Workload> Scenario::StartLoad(Ledger& ledger) {
  Cluster& server = machine_->server();
  server_may_fail_ = false;
  return std::make_unique<Workload>(Workload::Options{
      primary_ ? *primary_ : server, primary_ ? &server : nullptr, ledger, dice_.Any(),
      [this] { return server_may_fail_ || machine_->data_disk().PowerIsOff(); },
      shape_.evicts_xact});
}

void Scenario::FinishLoad(Workload& load) {
  const std::vector<std::string> errors = load.Finish();
  if (!errors.empty()) throw Problem("a client met an error while the power was on", errors[0]);
  tally_["evictions of pg_xact forced"] += load.xact_evictions();
}

void Scenario::RunLoadForAWhile(Ledger& ledger) {
  const std::unique_ptr<Workload> load = StartLoad(ledger);
  std::this_thread::sleep_for(milliseconds(dice_.Between(250, 600)));
  FinishLoad(*load);
}

bool Scenario::CutUnderLoad(Aim aim) {
  Recover();
  machine_->SetFlushTime(microseconds(dice_.Between(0, 1500)));
  const std::unique_ptr<Workload> load = StartLoad(ledger_);
  std::this_thread::sleep_for(milliseconds(dice_.Between(250, 900)));
  load->AwaitXactEvictions();

  Mount* clogfs = machine_->clogfs();
  if (clogfs != nullptr) tally_["fsyncs deferred"] += clogfs->Count("fsyncs_deferred");
  DisturbDaemon();
  bool hit = subject_ == Subject::kClogfs || !NeedsRealDaemon(aim);
  if (hit && aim == Aim::kAfterClearing) {
    KillDaemonAndClearMounts(*load);
  } else if (hit) {
    hit = AwaitCut(aim);
  }
  machine_->CutPower();
  FinishLoad(*load);
  return hit;
}

bool Scenario::CutDuringPromotion() {
  Recover();
  LabDisk& disk = machine_->data_disk();
  Cluster& server = machine_->server();
  RunLoadForAWhile(ledger_);
  primary_->Connect().Query("checkpoint");
  AwaitStandby(server, *primary_);
  primary_.reset();
  disk.Command(sights_.TriggerInRecovery(Aim::kPromotion, dice_));
  std::unique_ptr<Workload> load;
  if (LeaveRecovery(server, [&] { return disk.PowerIsOff(); })) load = StartLoad(ledger_);
  const bool hit = Eventually([&] { return disk.PowerIsOff(); }, kAimTimeout);
  machine_->CutPower();
  if (load) FinishLoad(*load);
  return hit;
}

// The restore leaves clogfs's state in place, and that has commits which must not come back.
bool Scenario::CutDuringPointInTimeRecovery() {
  Recover();
  LabDisk& disk = machine_->data_disk();
  Cluster& server = machine_->server();
  const Backup backup(server, hardware_.folder / "backup");
  RunLoadForAWhile(ledger_);
  backup.MarkTarget();
  Ledger discarded;
  RunLoadForAWhile(discarded);
  server.Stop();
  if (Mount* clogfs = machine_->clogfs()) clogfs->Unmount();
  backup.Restore();
  MountSubject();
  disk.Command(sights_.TriggerInRecovery(Aim::kPointInTimeRecovery, dice_));
  server.Launch();
  LeaveRecovery(server, [&] { return disk.PowerIsOff(); });
  const bool hit = disk.PowerIsOff();
  machine_->CutPower();
  return hit;
}

bool Scenario::CutDuringRecovery(Aim aim) {
  Boot();
  LabDisk& disk = machine_->data_disk();
  try {
    const std::string trigger = sights_.TriggerInRecovery(aim, dice_);
    if (aim == Aim::kClogfsRecovery) disk.Command(trigger);
    MountSubject();
    if (aim == Aim::kServerRecovery) {
      disk.Command(trigger);
      RemoveFutureTwoPhaseFiles(machine_->server());
      machine_->server().Launch();
      Eventually([&] { return disk.PowerIsOff(); }, kAimTimeout);
    }
  } catch (const std::runtime_error&) {
    if (!disk.PowerIsOff()) throw;
  }
  const bool hit = disk.PowerIsOff();
  machine_->CutPower();
  return hit;
}

void Scenario::KeepEvidence(const Path& to) {
  create_directories(to);
  const auto keep = [&](const Path& file, const Path& name) {
    std::error_code unreadable;
    if (exists(file, unreadable)) Run({{"cp", "--sparse=always", "--", file, to / name}});
  };
  for (const std::string& disk : hardware_.disks) {
    keep(hardware_.ImageAtCut(disk), hardware_.ImageAtCut(disk).filename());
  }
  keep(hardware_.folder / "server/server.log", "server.log");
  keep(hardware_.folder / "primary/server.log", "primary.log");
  keep(hardware_.DataDirectory() / "global/pgsql_tmp.clogfs/pgsql_tmp/daemon.log", "daemon.log");
  constexpr std::array kFates = {"aborted", "in doubt", "prepared", "finishing", "committed"};
  std::string ledger = "entry\txid\tfate\tcommit_time\n";
  for (const auto& [id, entry] : ledger_.Snapshot()) {
    ledger += fmt::format("{}\t{}\t{}\t{}\n", id, entry.xid,
                          kFates.at(static_cast<size_t>(entry.fate)), entry.commit_time);
  }
  AppendToFile(to / "ledger.tsv", ledger);
}

}  // namespace clogfs::lab
