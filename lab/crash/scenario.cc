#include "lab/crash/scenario.h"

#include <fmt/format.h>

#include "clogengine/base/problem.h"
#include "lab/crash/server_faults.h"
#include "lab/crash/workload.h"

namespace clogfs::lab {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr milliseconds kAimTimeout(2500);

std::vector<std::string> DisksFor(Layout layout) {
  if (layout == Layout::kWalApart) return {"data", "wal"};
  return {"data"};
}

}  // namespace

Shape Shape::Of(uint64_t seed) {
  return {seed % 2 == 1 ? Mode::kCheckpoint : Mode::kStrict, seed / 2 % 2 == 0 ? "ext4" : "xfs",
          static_cast<Layout>(seed % 3)};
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

void Scenario::MountSubject() {
  if (subject_ == Subject::kNativeOnly) return;
  std::vector<std::string> command = {ClogfsBinary(), "mount"};
  if (subject_ == Subject::kUnsafeControl)
    command = {OwnProgram(), "altered-mount", "--lying-disk"};
  // The smallest cache and log, so that the catalog is flushed and the log reused under load.
  command.insert(command.end(), {"--mode", std::string(ModeName(shape_.mode)), "--cache-mib", "1",
                                 "--log-mib", "4"});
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
  if (!after_cut) return;
  // Adopting loses nothing, so it would hide a log or a catalog that does not survive a cut. The
  // unsafe control's never need to, and it must go on until it loses data.
  may_adopt_ |= subject_ == Subject::kUnsafeControl;
  if (!std::exchange(may_adopt_, false) && status.at("adoptions") != 0) {
    throw Problem("clogfs did not recover its own state", machine_->clogfs()->said());
  }
  ++tally_[status.at("adoptions") == 0 ? "recoveries that replayed the intent log"
                                       : "recoveries that adopted the native files"];
  tally_["pages that recovery brought into line"] += status.at("pages_healed").get<uint64_t>();
}

Aim Scenario::Cut(Aim aim) {
  const bool in_recovery = aim == Aim::kClogfsRecovery || aim == Aim::kServerRecovery;
  const bool hit = in_recovery && !machine_ ? CutDuringRecovery(aim) : CutUnderLoad(aim);
  machine_.reset();
  // An unmount voids the state. And the gate skips its barrier when a standby, or a server that
  // begins its recovery again, writes pg_control, so that image can outlive its record.
  may_adopt_ |= aim == Aim::kUnmount || aim == Aim::kServerRecovery || primary_;
  for (const std::string& disk : hardware_.disks) {
    CopyImage(hardware_.Image(disk), hardware_.ImageAtCut(disk));
  }
  Machine native(hardware_, Machine::Images::kSnapshotAtCut, dice_);
  seen_natively_ =
      CheckRecovery(native.server(), primary_.get(), ledger_, tally_, "on the native files");
  return hit ? aim : Aim::kAnyMoment;
}

void Scenario::KillSomeWorkers() {
  if (!MayKillWorkers() || dice_.Percent(50)) return;
  for (uint64_t kills = dice_.Between(1, 3); kills > 0; --kills) {
    machine_->clogfs()->KillWorker();
    machine_->clogfs()->AwaitNewWorker();
    ++tally_["workers killed and replaced under load"];
    std::this_thread::sleep_for(milliseconds(dice_.Between(0, 150)));
  }
}

bool Scenario::CutUnderLoad(Aim aim) {
  Recover();
  LabDisk& disk = machine_->data_disk();
  machine_->SetFlushTime(microseconds(dice_.Between(0, 1500)));
  Cluster& server = machine_->server();
  Workload load({primary_ ? *primary_ : server, primary_ ? &server : nullptr, ledger_, dice_.Any(),
                 [&] { return disk.PowerIsOff(); }});
  std::this_thread::sleep_for(milliseconds(dice_.Between(250, 900)));

  Mount* clogfs = machine_->clogfs();
  if (clogfs != nullptr) tally_["fsyncs deferred"] += clogfs->Count("fsyncs_deferred");
  KillSomeWorkers();
  const std::string trigger = sights_.TriggerFor(aim, clogfs, dice_);
  bool hit = false;
  if (!trigger.empty() && (aim != Aim::kTakeover || MayKillWorkers())) {
    if (aim == Aim::kTakeover) clogfs->KillWorker();
    disk.Command(trigger);
    if (aim == Aim::kUnmount) {
      // With its disk gone it may never finish, so it is not waited for.
      Process unmount({{ClogfsBinary(), "unmount", "-D", server.data()}},
                      hardware_.folder / "unmount.log");
      Eventually([&] { return disk.PowerIsOff() || !unmount.Running(); });
    } else {
      Eventually([&] { return disk.PowerIsOff(); }, kAimTimeout);
    }
    hit = disk.PowerIsOff();
  }
  machine_->CutPower();
  const std::vector<std::string> errors = load.Finish();
  if (!errors.empty()) throw Problem("a client met an error while the power was on", errors[0]);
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
  keep(hardware_.DataDirectory() / "global/pgsql_tmp.clogfs/daemon.log", "daemon.log");
  constexpr std::array kFates = {"aborted", "in doubt", "prepared", "finishing", "committed"};
  std::string ledger = "entry\txid\tfate\tcommit_time\n";
  for (const auto& [id, entry] : ledger_.Snapshot()) {
    ledger += fmt::format("{}\t{}\t{}\t{}\n", id, entry.xid,
                          kFates.at(static_cast<size_t>(entry.fate)), entry.commit_time);
  }
  AppendToFile(to / "ledger.tsv", ledger);
}

}  // namespace clogfs::lab
