// The start gate, check, impact, explain and repair never disagree, whatever the damage.

#include <fmt/ranges.h>

#include "clogengine/audit/cluster/native_survey.h"
#include "clogengine/audit/repair/rescue.h"
#include "clogengine/audit/report/explain.h"
#include "clogengine/audit/report/gate.h"
#include "clogengine/audit/report/impact.h"
#include "fusefs/mounts/owner.h"
#include "iosched/linux_disk.h"
#include "lab/rescues/obstacle.h"
#include "lab/rescues/sabotage.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using lab::rescues::ViewOfFolder;
using Pages = PagesBySegment;

Pages WrongPages(const Verdicts& verdicts) {
  Pages pages;
  for (const Finding& one : verdicts.findings) {
    if (one.IsError() && one.verdict) pages[one.verdict->segment] |= one.verdict->pages;
  }
  return pages;
}

std::vector<Damage> AskTheGate(const Path& data, std::optional<std::chrono::milliseconds> time) {
  const ClusterView view = ViewOfFolder(data);
  NativeFiles files{view.folder};
  for (const Slru slru : SlrusOf(view.data.version))
    files.slrus[slru] = OpenSlruFolder(*view.folder, slru, view.data.version);
  return MakeInspector(
      view.data, view.open_store)({files, view.control_image, nullptr, {}, Moment::kMount, time});
}

Pages RefusedPages(const Path& data) {
  Pages pages;
  for (const Damage& one : AskTheGate(data, std::chrono::seconds(5))) {
    if (one.IsCertain()) pages[one.segment] |= one.pages;
  }
  return pages;
}

// For some XIDs of each wrong page of pg_xact, and of any page.
void ExpectExplainToAgree(const Path& data, const SourceOptions& sources, Rescue& repair,
                          rig::Dice& dice) {
  const SlruBounds& xids = repair.judge().bounds().Of(Slru::kXact);
  Pages wrong = WrongPages(repair.judge().verdicts());
  std::vector<Xid> some = {static_cast<Xid>(xids.next - dice.Between(1, 300))};
  for (const auto& [segment, pages] : wrong) {
    if (segment.slru == Slru::kXact)
      some.push_back(
          std::min<Xid>(EntriesOn({segment, Numbers(pages).back()}).last, xids.next - 1) -
          dice.Between(0, 50));
  }
  for (const Xid xid : some) {
    if (xid < kFirstNormalXid || Precedes(xid, xids.oldest_in_use)) continue;
    Judge judge(ViewOfFolder(data), {.evidence = {.sources = sources}});
    const Explanation answer = Explain(judge, {xid});
    const auto [segment, page] = PageHolding(Slru::kXact, xid);
    SCOPED_TRACE(fmt::format("XID {}: {}", xid, fmt::join(answer.notes, " ")));
    const bool is_skipped = std::ranges::count(repair.judge().verdicts().findings,
                                               FindingKind::kSkipped, &Finding::kind) > 0;
    EXPECT_TRUE(!answer.damaged || wrong[segment][page] || is_skipped);
    EXPECT_TRUE(answer.damaged || !RefusedPages(data)[segment][page]);
    const Rebuilt rebuilt = repair.judge().JudgeSegment(segment).rebuilt;
    const uint32_t index = xid % EntriesPerSegment(Slru::kXact);
    if (!rebuilt.rewritten[page] || rebuilt.bases.at(index) > kAsInTheFile) continue;
    if (answer.status == XactStatus::kCommitted || answer.status == XactStatus::kAborted) {
      EXPECT_EQ(answer.status == XactStatus::kCommitted,
                GetEntry(Slru::kXact, rebuilt.content, index) == kCommittedValue);
    }
  }
}

void ExpectAgreement(const Path& data, const SourceOptions& sources, rig::Dice& dice) {
  const auto look = [&] { return ViewOfFolder(data); };
  const AsOwner as_owner(look().data);
  const Verdicts check =
      JudgeUntilSure(look, {.evidence = {.time = std::chrono::minutes(1)}})->verdicts();
  const Verdicts deep = JudgeUntilSure(look, {.evidence = {.sources = sources}})->verdicts();
  EXPECT_EQ(RefusedPages(data), WrongPages(check));
  for (const auto& [segment, pages] : WrongPages(check))
    EXPECT_EQ(WrongPages(deep)[segment] & pages, pages);

  const Impact impact = ImpactOf(deep, {});
  EXPECT_TRUE(!impact.fails || deep.Count(Severity::kError) > 0);
  EXPECT_EQ(impact.damaged_segments.size(), WrongPages(deep).size());

  const ClusterView view = look();
  const std::unique_ptr<Disk> disk = MakePoolDisk();
  SystemClock clock;
  Repairer repairer(view, *disk, clock);
  Rescue repair(look, {.sources = sources}, repairer);
  const RepairPlan& plan = repair.plan();
  EXPECT_EQ(WrongPages(repair.judge().verdicts()), WrongPages(deep));
  EXPECT_EQ(plan.steps.empty() && plan.leftovers.empty(), deep.Count(Severity::kError) == 0);
  for (const AffectedRelation& one : repair.judge().verdicts().rows.undecided) {
    const auto listed = std::ranges::find(impact.relations, one.table.file,
                                          [](const auto& its) { return its.table.file; });
    EXPECT_TRUE(listed != impact.relations.end() && listed->affected.rows >= one.affected.rows)
        << one.table.Text();
  }
  if (sources.restore_command.empty()) ExpectExplainToAgree(data, sources, repair, dice);
}

class Agreement : public VersionFixture {};

INSTANTIATE_TEST_SUITE_P(, Agreement, testing::Values(TestBindirs().front()),
                         VersionFixture::NameOf);

TEST_P(Agreement, AGateWithNoTimeSaysThatItCouldNotTell) {
  cluster().Start();
  rig::Connection session = cluster().Connect();
  BurnXids(session, 70'000);
  session.Query("checkpoint");
  cluster().Kill();
  WriteAt(Xact() / "0000", kPageBytes, Bytes(kPageBytes, '\0'));
  const std::vector<Damage> hurried = AskTheGate(data(), std::chrono::milliseconds(0));
  EXPECT_GT(std::ranges::count(hurried, Damage::Kind::kUntold, &Damage::kind), 0);
  EXPECT_TRUE(std::ranges::none_of(hurried, &Damage::IsCertain));
  EXPECT_EQ(RefusedPages(data()), (Pages{{{Slru::kXact, 0}, 0b10}}));
}

TEST_P(Agreement, EveryCommandShowsTheSameVerdicts) {
  for (const uint64_t seed : {2201, 2202}) {
    const Path folder = scratch_ / std::to_string(seed);
    rig::MakeClusterFolder(folder);
    rig::Dice dice(seed);
    const lab::rescues::Past past =
        lab::rescues::LivePast(rig::Installation::Find(GetParam()), folder, dice);
    for (int round = 0; round < 12 && !HasFailure(); ++round) {
      const lab::rescues::Sabotage sabotage(past, folder / "taken", dice.Percent(35), dice);
      const lab::rescues::Obstacle obstacle(past, folder / "aside", dice);
      SCOPED_TRACE(fmt::format("seed {}, round {}: {}, {}", seed, round,
                               fmt::join(sabotage.deeds(), ", "), obstacle.Name()));
      ExpectAgreement(past.cluster->data(), obstacle.Spoilt(sabotage.sources()), dice);
    }
  }
}

}  // namespace
}  // namespace clogfs::test
