#include "lab/rescues/past.h"

#include <fmt/core.h>

#include <optional>

#include "clogengine/base/problem.h"
#include "clogengine/pg/entries.h"
#include "lab/rescues/load.h"

namespace clogfs::lab::rescues {
namespace {

// Each is the start of a page, which the server makes by itself.
struct Counters {
  Xid xid = 0;
  clogfs::Entry multixact = 0;
  clogfs::Entry member = 0;
};

constexpr Counters kNearASegmentsEnd{31 * 32768, 31 * 2048, 31 * 1636};
// VACUUM moves the oldest XID by less than half a turn at a time.
constexpr std::array<Counters, 3> kTowardsAWraparound = {
    {{0x60000000, 0x60000000, 1636},
     {0xC0000000, 0xC0000000, 1636},
     {0xFFFF8000, 0xFFFFF800, 0xFFFFFFFF / 1636 * 1636}}};

class Biography {
 public:
  Biography(const Installation& postgres, const Path& folder, Dice& dice)
      : postgres_(postgres), folder_(folder), dice_(dice) {}

  Past Live() {
    Begin();
    for (uint64_t episodes = dice_.Between(4, 6); episodes > 0; --episodes) {
      load_->Run();
      using Episode = void (Biography::*)();
      constexpr std::array<Episode, 8> kEpisodes = {
          &Biography::Crash,           &Biography::Restart,     &Biography::BackUp,
          &Biography::BackUp,          &Biography::Promote,     &Biography::Fork,
          &Biography::RecoverToAPoint, &Biography::KeepAStandby};
      (this->*kEpisodes.at(dice_.Between(0, kEpisodes.size() - 1)))();
    }
    load_->Run();
    End();
    return std::move(past_);
  }

 private:
  Cluster& cluster() const { return *past_.cluster; }
  bool IsBefore(PostgresVersion version) const { return postgres_.version < version; }

  std::unique_ptr<Cluster> NewCluster() {
    return std::make_unique<Cluster>(postgres_, folder_ / std::to_string(++clusters_));
  }

  static Settings ArchivingTo(const Path& archive) {
    return {{"archive_mode", "on"},
            {"archive_command", fmt::format("cp %p '{}/%f'", archive.native())}};
  }

  void Begin() {
    past_.cluster = NewCluster();
    const uint64_t start = dice_.Between(0, 9);
    std::vector<std::string> options;
    if (dice_.Percent(50)) options.emplace_back("--data-checksums");
    // With small segments, initdb would remove some of its own.
    if (start >= 2 && !IsBefore(kPostgres11)) options.emplace_back("--wal-segsize=1");
    cluster().Initialize(options);
    cluster().Configure({{"fsync", "off"},
                         {"autovacuum", "off"},
                         {"shared_buffers", "8MB"},
                         {"max_connections", "20"},
                         {"max_prepared_transactions", "10"},
                         {"wal_retrieve_retry_interval", "20ms"},
                         {"wal_receiver_status_interval", "1"}});
    // Releases before 2022 cannot start a hot standby amid a wraparound.
    cluster().Configure({{"hot_standby", "off"}});
    cluster().KeepWal();
    if (start >= 6) {
      past_.events.emplace_back("wraparound");
      for (const Counters& counters : kTowardsAWraparound) MoveCounters(counters);
    } else if (start >= 2) {
      MoveCounters(kNearASegmentsEnd);
    }
    past_.archive = folder_ / "archive";
    MakeClusterFolder(past_.archive);
    cluster().Configure(ArchivingTo(past_.archive));
    cluster().Configure({{"track_commit_timestamp", "on"}});
    cluster().Start();
    MakeTables(cluster());
    // Up to a few thousand XIDs before the end of the page.
    if (start >= 2) {
      cluster().Connect().Query(
          "do $$ begin for i in 1..28000 loop begin insert into churn values (i); exception when "
          "division_by_zero then null; end; end loop; end $$; truncate churn");
    }
    load_.emplace(cluster(), dice_);
  }

  void MoveCounters(Counters to) {
    past_.first_xid = to.xid;
    RunOrThrow(cluster().Tool(
        "pg_resetwal", {"-x", std::to_string(to.xid), "-m", fmt::format("{0},{0}", to.multixact),
                        "-O", std::to_string(to.member), cluster().data()}));
    for (const Slru slru : {OffsetsSlru(postgres_.version), MembersSlru(postgres_.version)}) {
      const Path folder = cluster().data() / SlruPath(slru, postgres_.version);
      remove_all(folder);
      MakeClusterFolder(folder);
    }
    cluster().Start();
    cluster().Connect().Query("update pg_database set datallowconn = true");
    for (const char* name : {"template0", "template1", "postgres"})
      cluster().Connect(name).Query("vacuum freeze");
    cluster().Stop();
  }

  void Resume() {
    if (!cluster().Running()) cluster().Start();
    const auto writes = [&] {
      return cluster().Connect().Value("select pg_is_in_recovery()") == "f";
    };
    if (!Eventually(writes)) throw Problem("the server stays in recovery", cluster().LogTail());
    load_.emplace(cluster(), dice_);
  }

  // Before the server is left behind, all its WAL must be in the archive.
  void ArchiveAll() const {
    Connection session = cluster().Connect();
    session.Query("select txid_current()");
    const std::string name =
        session.Value(IsBefore(kPostgres10) ? "select pg_xlogfile_name(pg_switch_xlog())"
                                            : "select pg_walfile_name(pg_switch_wal())");
    const Path done = cluster().WalFolder() / "archive_status" / (name + ".done");
    if (!Eventually([&] { return exists(done); }))
      throw Problem("the archiver is stuck", cluster().LogTail());
  }

  // Releases before 2023 cannot end recovery in a segment that has a transaction still prepared.
  void LeavePreparedRecordsBehind() const {
    ArchiveAll();
    cluster().Connect().Query("insert into events values (0)");
  }

  void Crash() {
    past_.events.emplace_back("crash");
    cluster().Kill();
    Resume();
  }

  void Restart() {
    cluster().Stop();
    if (dice_.Percent(50)) {
      const std::unique_ptr<Cluster> copy = NewCluster();
      copy->InitializeAsCopyOf(cluster());
      past_.backups.push_back(copy->data());
    }
    Resume();
  }

  std::unique_ptr<Cluster> TakeBackup() {
    std::unique_ptr<Cluster> backup = NewCluster();
    MakeClusterFolder(backup->data());
    RunOrThrow(
        cluster().Tool("pg_basebackup", {"-D", backup->data(), "-X", "fetch", "-c", "fast"}));
    return backup;
  }

  void BackUp() {
    past_.events.emplace_back("backup");
    past_.backups.push_back(TakeBackup()->data());
  }

  // It has replayed all that the primary has flushed.
  std::unique_ptr<Cluster> StandbyAfterSomeLoad() {
    std::unique_ptr<Cluster> standby = TakeBackup();
    standby->Follow(cluster());
    standby->Launch();
    load_->Run();
    LeavePreparedRecordsBehind();
    Connection session = cluster().Connect();
    session.Query("checkpoint");
    session.Query("insert into events values (0)");
    standby->CatchUpWith(cluster());
    return standby;
  }

  void KeepAStandby() {
    past_.events.emplace_back("standby");
    const std::unique_ptr<Cluster> standby = StandbyAfterSomeLoad();
    dice_.Percent(70) ? standby->Stop() : standby->Kill();
    past_.backups.push_back(standby->data());
  }

  // The old primary goes on for a while, and commits what its successor never will.
  void Promote() {
    past_.events.emplace_back("promotion");
    ArchiveAll();
    std::unique_ptr<Cluster> standby = StandbyAfterSomeLoad();
    standby->Promote();
    Abandon(std::move(standby));
  }

  void RecoverToAPoint() {
    past_.events.emplace_back("point-in-time recovery");
    std::unique_ptr<Cluster> restored = TakeBackup();
    load_->Run();
    LeavePreparedRecordsBehind();
    const std::string point = fmt::format("point{}", clusters_);
    cluster().Connect().Query(fmt::format("select pg_create_restore_point('{}')", point));
    restored->ConfigureRecovery(
        {{"restore_command", fmt::format("cp '{}/%f' %p", past_.archive.native())},
         {"recovery_target_name", point},
         {"recovery_target_action", "promote"}});
    Abandon(std::move(restored));
    // Its backups must not inherit the target.
    if (!IsBefore(kPostgres12)) cluster().Configure({{"recovery_target_name", ""}});
  }

  void Abandon(std::unique_ptr<Cluster> successor) {
    load_->Run();
    ArchiveAll();
    dice_.Percent(50) ? cluster().Stop() : cluster().Kill();
    past_.impostors.push_back(cluster().data());
    past_.cluster = std::move(successor);
    Resume();
  }

  // A restored snapshot uses the same XIDs, and the same names for its WAL, on the same timeline.
  void Fork() {
    past_.events.emplace_back("fork on one timeline");
    dice_.Percent(50) ? cluster().Stop() : cluster().Kill();
    const std::unique_ptr<Cluster> twin = NewCluster();
    twin->InitializeAsCopyOf(cluster());
    twin->Configure({{"archive_mode", "off"}});
    twin->Start();
    MixedLoad load(*twin, dice_);
    load.Run();
    dice_.Percent(50) ? twin->Stop() : twin->Kill();
    past_.impostors.push_back(twin->data());
    Resume();
  }

  void End() {
    ArchiveAll();
    if (dice_.Percent(70)) cluster().Connect().Query("checkpoint");
    load_->Run();
    past_.crashed = dice_.Percent(30);
    if (past_.crashed) past_.events.emplace_back("left crashed");
    past_.crashed ? cluster().Kill() : cluster().Stop();
    cluster().Configure({{"archive_mode", "off"}});

    const std::unique_ptr<Cluster> truth = NewCluster();
    truth->InitializeAsCopyOf(cluster());
    truth->Start();
    past_.digest = DigestOfTables(*truth);
    for (const char* table : {"accounts", "events", "churn"}) {
      past_.table_files.push_back(
          truth->Connect().Value(fmt::format("select pg_relation_filepath('{}')", table)));
    }
    truth->Stop();
    past_.truth = truth->data();
  }

  const Installation& postgres_;
  const Path folder_;
  Dice& dice_;
  int clusters_ = 0;
  Past past_;
  std::optional<MixedLoad> load_;
};

}  // namespace

Past LivePast(const Installation& postgres, const Path& folder, Dice& dice) {
  return Biography(postgres, folder, dice).Live();
}

}  // namespace clogfs::lab::rescues
