#include "lab/soak/load.h"

#include <fmt/core.h>

#include "clogengine/base/problem.h"
#include "clogengine/pg/data_directory.h"
#include "clogengine/pg/entries.h"
#include "lab/crash/workload.h"

namespace clogfs::lab {
namespace {

constexpr uint64_t kXidsPerMultixact = 10;
constexpr uint64_t kXidsPerBatch = 2000;

// Unlike those of burn, these subtransactions commit, so each leaves a commit time.
constexpr const char* kSoakSchema = R"(
  create unlogged table ash ();
  create function kindle(turns int) returns void language plpgsql as $$
  begin
    for turn in 1..turns loop
      begin
        insert into ash default values;
      exception when sqlstate 'CL000' then
      end;
    end loop;
  end $$)";

// The cluster must be frozen, so that nothing refers to the segments that this removes.
void JumpTo(const Cluster& cluster, Xid xid, uint32_t multixact) {
  RunOrThrow(cluster.Tool("pg_resetwal",
                          {"-x", std::to_string(xid), "-m", fmt::format("{0},{0}", multixact), "-O",
                           std::to_string(multixact), cluster.data()}));
  for (const Slru slru : SlrusOf(cluster.postgres().version)) {
    const Path folder = cluster.data() / SlruPath(slru, cluster.postgres().version);
    remove_all(folder);
    MakeClusterFolder(folder);
    if (slru == Slru::kCommitTs) continue;
    const PageId page = PageHolding(slru, slru == Slru::kXact ? xid : multixact);
    AppendToFile(folder / SegmentName(page.segment), Bytes((page.page + 1) * kPageBytes, '\0'));
    GiveToClusterUser(folder / SegmentName(page.segment));
  }
}

}  // namespace

void PrepareForWraparound(Cluster& cluster, uint32_t xids_left) {
  PrepareCluster(cluster);
  cluster.Configure({{"track_commit_timestamp", "off"},
                     {"autovacuum_freeze_max_age", "2000000000"},
                     {"autovacuum_multixact_freeze_max_age", "2000000000"}});
  // A jump of 2^31 or more would be one into the past.
  constexpr uint32_t kThird = UINT32_MAX / 3;
  for (const uint32_t short_by : {2 * kThird, kThird, 0U}) {
    JumpTo(cluster, UINT32_MAX - short_by - xids_left,
           UINT32_MAX - short_by - xids_left / kXidsPerMultixact);
    cluster.Start();
    if (short_by == 0) cluster.Connect().Query(kSoakSchema);
    cluster.Connect().Query("vacuum freeze");
    cluster.Stop();
  }
  cluster.Configure({{"track_commit_timestamp", "on"}});
}

SoakLoad::SoakLoad(const Cluster& server, Ledger& ledger)
    : server_(server), ledger_(ledger), session_(server.Connect()), control_(ReadControl()) {}

void SoakLoad::Step(uint64_t xids) {
  while (xids > 0) {
    const uint64_t batch = std::min(xids, kXidsPerBatch);
    const uint64_t multixacts = batch / kXidsPerMultixact;
    Transact();
    session_.Query(fmt::format("select kindle({}), burn({})", batch - multixacts, multixacts));
    xids -= batch;
  }
  session_.Query("truncate ash");
  Checkpoint();
}

void SoakLoad::Transact() {
  const EntryId id = ledger_.NewEntry();
  Entry entry;
  entry.xid = session_.Number(
      fmt::format("begin; insert into entries values ({}, 0); {}; select txid_current()", id,
                  SecondPart(id, dice_)));
  if (dice_.Percent(20)) {
    session_.Query("rollback");
  } else {
    session_.Query("commit");
    entry.fate = Fate::kCommitted;
    entry.commit_time =
        session_.Value(fmt::format("select pg_xact_commit_timestamp('{}')", entry.xid));
  }
  ledger_.Set(id, entry);
}

void SoakLoad::Checkpoint() {
  session_.Query("checkpoint");
  const ControlFile before = std::exchange(control_, ReadControl());
  const PostgresVersion version = server_.postgres().version;
  milestones_.xids += control_.next_xid - before.next_xid;
  milestones_.checkpoints += control_.next_xid != before.next_xid ? 1 : 0;
  milestones_.wraparounds[Slru::kXact] += control_.next_xid < before.next_xid ? 1 : 0;
  milestones_.wraparounds[OffsetsSlru(version)] +=
      control_.next_multixact < before.next_multixact ? 1 : 0;
  milestones_.wraparounds[MembersSlru(version)] +=
      control_.next_member < before.next_member ? 1 : 0;
}

void SoakLoad::Truncate() {
  const std::vector<std::pair<Slru, Path>> before = SegmentFiles();
  session_.Query("vacuum freeze");
  Checkpoint();
  for (const auto& [slru, file] : before) {
    milestones_.truncated_segments[slru] += exists(file) ? 0 : 1;
  }
}

ControlFile SoakLoad::ReadControl() const {
  const std::optional<ControlFile> control =
      ParseControlFile(ReadFile(server_.data() / kControlFilePath), server_.postgres().version);
  if (!control) throw Problem("pg_control cannot be read");
  return *control;
}

std::vector<std::pair<Slru, Path>> SoakLoad::SegmentFiles() const {
  std::vector<std::pair<Slru, Path>> files;
  for (const Slru slru : SlrusOf(server_.postgres().version)) {
    const Path folder = server_.data() / SlruPath(slru, server_.postgres().version);
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      files.emplace_back(slru, file.path());
    }
  }
  return files;
}

}  // namespace clogfs::lab
