#include "lab/crash/scenario.h"

#include <fmt/format.h>

#include "clogengine/data_directory.h"
#include "clogengine/problem.h"
#include "lab/crash/server_faults.h"
#include "lab/crash/workload.h"
#include "lab/disk/disk_script.h"

namespace clogfs::lab {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr milliseconds kAimTimeout(2500);
constexpr size_t kMostLossesShown = 5;

std::vector<std::string> DisksFor(Layout layout) {
  if (layout == Layout::kWalApart) return {"data", "wal"};
  return {"data"};
}

// What a file in pg_twophase starts with.
Bytes TwoPhaseMagic(PostgresVersion version) {
  const char lowest = version < kPostgres96 ? 0x32 : version < kPostgres11 ? 0x33 : 0x34;
  return lowest + Bytes("\x45\xF9\x57");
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

std::string_view AimName(Aim aim) {
  constexpr std::array kNames = {"at any write",
                                 "at any flush",
                                 "inside a barrier",
                                 "between a barrier and pg_control",
                                 "between pg_twophase and pg_control",
                                 "during a catalog flush",
                                 "during an unmount",
                                 "during clogfs's recovery",
                                 "during the server's recovery",
                                 "at any moment"};
  return kNames.at(static_cast<size_t>(aim));
}

Scenario::Scenario(const Cluster& prepared, const Path& folder, Subject subject, uint64_t seed,
                   Tally& tally)
    : subject_(subject),
      shape_(Shape::Of(seed)),
      hardware_{prepared.postgres(), folder, shape_.filesystem, DisksFor(shape_.layout)},
      dice_(seed),
      tally_(tally),
      // The system ID and the version numbers.
      control_prefix_(ReadFile(prepared.data() / kControlFilePath).substr(0, 16)) {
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
  const PostgresVersion version = hardware_.postgres.version;
  Machine machine(hardware_, Machine::Images::kLive, dice_);
  if (shape_.layout == Layout::kStandby) {
    primary_ = std::make_unique<Cluster>(hardware_.postgres, hardware_.folder / "primary");
    primary_->InitializeAsCopyOf(prepared);
    // Both recoveries of the standby need the same WAL from it.
    primary_->Configure({version < kPostgres13 ? Settings::value_type("wal_keep_segments", "1000")
                                               : Settings::value_type("wal_keep_size", "16GB")});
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
  const Observation seen = Check(machine_->server(), "through clogfs");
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
  // Adopting loses nothing, so it would hide a log or a catalog that does not survive a cut.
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
  seen_natively_ = Check(native.server(), "on the native files");
  return hit ? aim : Aim::kAnyMoment;
}

// Empty if the aim makes no sense here.
std::string Scenario::TriggerFor(Aim aim) {
  const auto trigger = [&](const char* kind, uint64_t least, uint64_t most,
                           const std::string& condition = "") {
    return fmt::format("cut {} {} {}", kind, dice_.Between(least, most), condition);
  };
  Mount* clogfs = machine_->clogfs();
  switch (aim) {
    case Aim::kAnyWrite:
      return trigger("write", 1, 200);
    case Aim::kAnyFlush:
      return trigger("flush", 1, 30);
    case Aim::kBeforeControlWrite:
      return trigger("any", 1, 1, "after-sector " + Hex(control_prefix_));
    case Aim::kAfterTwoPhase:
      // The file's own fsync takes up to two flushes.
      return trigger("flush", 2, 4,
                     "after-sector " + Hex(TwoPhaseMagic(hardware_.postgres.version)));
    case Aim::kCatalogFlush:
      // Each of RocksDB's table files ends with its properties. The manifest is written next.
      return clogfs ? trigger("flush", 1, 6, "after-bytes " + Hex("rocksdb.block.based")) : "";
    case Aim::kInsideBarrier:
    case Aim::kUnmount:
      if (clogfs == nullptr) return "";
      return trigger("any", 1, aim == Aim::kUnmount ? 8 : 20,
                     fmt::format("while-syncing {}", clogfs->Count("worker_pid")));
    default:
      return "";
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
  const std::string trigger = TriggerFor(aim);
  bool hit = false;
  if (!trigger.empty()) {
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
    if (aim == Aim::kClogfsRecovery)
      disk.Command(fmt::format("cut flush {}", dice_.Between(1, 16)));
    MountSubject();
    if (aim == Aim::kServerRecovery) {
      // A starting server syncs every file, then writes pg_control, and then replays.
      disk.Command(
          fmt::format("cut any {} after-sector {}", dice_.Between(1, 60), Hex(control_prefix_)));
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

void Scenario::AwaitStandby(const Cluster& standby) {
  const std::string mark = primary_->Connect().Value("update fuel set n = n + 1 returning n");
  Connection session = standby.Connect();
  if (!Eventually([&] { return session.Value("select max(n) from fuel") == mark; })) {
    throw Problem("the standby does not catch up", standby.LogTail());
  }
}

Observation Scenario::Check(Cluster& server, const std::string& how) try {
  // A standby opens only once it has seen a list of running transactions with no overflow.
  if (primary_) primary_->Connect().Query("checkpoint");
  if (const int removed = RemoveFutureTwoPhaseFiles(server); removed > 0) {
    tally_["pg_twophase files removed for a server that fails to"] += removed;
  }
  server.Start();
  if (primary_) AwaitStandby(server);
  Connection session = server.Connect();
  // A standby's clients finished what they had prepared, since their primary stayed up.
  const std::set<EntryId> prepared = primary_ ? std::set<EntryId>() : CommitPrepared(session);
  const Entries entries = ledger_.Snapshot();
  Observation seen = Observe(server, entries);
  seen.prepared = prepared;

  std::vector<std::string> losses = Discrepancies(entries, seen);
  if (const size_t count = losses.size(); count > 0) {
    losses.resize(std::min(count, kMostLossesShown));
    throw Problem(fmt::format("{} transaction(s) are wrong", count),
                  fmt::format("{}.", fmt::join(losses, "; ")));
  }
  tally_["prepared transactions recovered"] += prepared.size();
  tally_["commit times compared"] += seen.commit_times.size();
  tally_["recoveries checked with amcheck"] +=
      RunAmcheck(session, server.postgres().version) ? 1 : 0;
  const Path first_segment = Path(SlruPath(Slru::kXact, server.postgres().version)) / "0000";
  tally_["recoveries with pg_xact truncated"] += exists(server.data() / first_segment) ? 0 : 1;
  return seen;
} catch (const std::runtime_error& error) {
  throw Problem(fmt::format("recovering {}: {}", how, error.what()), Problem::From(error).detail());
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
