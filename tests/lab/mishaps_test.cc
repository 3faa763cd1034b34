// clogfs-lab mishaps: its oracle, its plans, and a few sequences.

#include <fmt/core.h>

#include "lab/mishaps/plan.h"
#include "lab/mishaps/refusal.h"
#include "lab/mishaps/truth.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using lab::mishaps::Rows;
using lab::mishaps::Truth;

TEST(Truth, ARowIsWorseOnlyIfTheNativeTwinHasItRight) {
  Truth truth(Rows{1, 2});
  truth.Commit({.added = {3}, .removed = {1}});
  EXPECT_EQ(truth.WorseRows({2, 3}, {1, 2}), (Rows{1, 3}));
  EXPECT_EQ(truth.WorseRows({1, 2}, {2, 3}), Rows());
  EXPECT_EQ(truth.WorseRows({9}, {9}), Rows());
  EXPECT_EQ(truth.WorseRows({2}, {3}), Rows{2}) << "a better row makes up for no worse one";
}

TEST(Truth, OfSeveralHistoriesOneMustFitAllRows) {
  Truth truth(Rows{});
  truth.CommitPerhaps({.added = {1, 2}});
  EXPECT_EQ(truth.WorseRows({1}, {}), Rows());
  EXPECT_EQ(truth.WorseRows({1}, {1, 2}), Rows());
  EXPECT_EQ(truth.WorseRows({1}, {2}).size(), 1U);
  truth.Commit({.added = {3}});
  EXPECT_EQ(truth.WorseRows({3}, {}), Rows{3});
}

TEST(MishapPlans, UseEveryVerbAndEndWithAComparison) {
  using lab::mishaps::Verb;
  std::set<Verb> verbs;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const lab::mishaps::Plan plan = lab::mishaps::PlanFor(seed);
    for (const auto& action : plan.actions) verbs.insert(action.verb);
    EXPECT_EQ(plan.actions.back().verb, Verb::kRead);
  }
  EXPECT_EQ(verbs.size(), static_cast<size_t>(Verb::kSidecarCheckAndRepair) + 1);
}

class Mishaps : public VersionFixture {
 protected:
  bool NeedsServer() const override { return false; }

  Outcome RunMishaps(std::vector<std::string> options) {
    options.insert(options.begin(), {rig::ClogfsBinary().replace_filename("clogfs-lab"), "mishaps",
                                     "--bindir", cluster().postgres().bindir});
    return rig::Run({options});
  }

  // Stands in for clogfs, and under `run` executes this shell command first.
  Path ClogfsThatFirst(const std::string& command) {
    const Path script = scratch_ / "clogfs";
    WriteFile(script, fmt::format("#!/bin/sh\nif [ $1 = run ]; then (cd \"$5\"; {}) || exit; fi\n"
                                  "exec '{}' \"$@\"\n",
                                  command, rig::ClogfsBinary().native()));
    permissions(script, std::filesystem::perms(0755));
    return script;
  }

  // The first whose only starts are with `run`, and that touches no file.
  static std::string QuietSeed() {
    using lab::mishaps::Verb;
    const std::set<Verb> quiet = {Verb::kRun,  Verb::kWork,       Verb::kEvict,   Verb::kRead,
                                  Verb::kStop, Verb::kCheckpoint, Verb::kSnapshot};
    for (uint64_t seed = 0;; ++seed) {
      const auto actions = lab::mishaps::PlanFor(seed).actions;
      if (std::all_of(actions.begin(), actions.end(), [&](const auto& action) {
            return quiet.contains(action.verb) && action.opening == lab::mishaps::Opening::kNothing;
          })) {
        return std::to_string(seed);
      }
    }
  }
};

TEST_P(Mishaps, LeaveClogfsNoWorseThanNative) {
  // Each version has seeds of its own.
  const Outcome outcome =
      RunMishaps({"--sequences", "12", "--seed", std::to_string(version().number)});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.out << outcome.err;
  EXPECT_TRUE(Mentions(outcome.out, "12 sequences, none worse than native"));
  EXPECT_TRUE(Mentions(outcome.out, "a page of pg_xact was written between checkpoints"));
  EXPECT_TRUE(Mentions(outcome.out, "both twins had every row right"));
}

TEST_P(Mishaps, FindAClogfsThatLosesCommits) {
  // Once, it marks every transaction that has ended as aborted.
  const Path faulty = ClogfsThatFirst(fmt::format(
      R"([ -e ../made-up ] || (tr '\1-\377' '\252' <{0}/0000 >../made-up; cp ../made-up {0}/0000))",
      SlruPath(Slru::kXact, version())));
  const Outcome outcome =
      RunMishaps({"--sequences", "1", "--seed", QuietSeed(), "--clogfs", faulty});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_TRUE(Mentions(outcome.out, "has rows wrong that the native twin has right"));
  EXPECT_TRUE(Mentions(outcome.out, "--seed " + QuietSeed() + " --sequences 1"));
}

TEST_P(Mishaps, FindAClogfsThatRefusesAnIntactFile) {
  const Path faulty = ClogfsThatFirst(
      fmt::format("echo {}/0000 is damaged; false", SlruPath(Slru::kXact, version())));
  const Outcome outcome =
      RunMishaps({"--sequences", "1", "--seed", QuietSeed(), "--clogfs", faulty});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_TRUE(Mentions(outcome.out, "names no file that was damaged or changed"));
}

TEST_P(Mishaps, AllowARefusalOnlyWhereARowHangsOnTheDamage) {
  using lab::mishaps::Origins;
  rig::Cluster twin(cluster().postgres(), scratch_ / "twin");
  const Origins origins = Origins::Make(cluster().postgres(), scratch_ / "origins");
  rig::RunOrThrow({{"cp", "-a", origins.near_page_end, twin.data()}});
  const std::string name = SlruPath(Slru::kXact, version()) + "/0000";
  const auto why_refuse = [&] {
    return lab::mishaps::RefusalOracle(twin)
        .WhyRefuse(Truth(Origins::FirstRows()), {{name, 0b10}})
        .value_or("");
  };
  EXPECT_EQ(why_refuse(), "a row hung on the changed pages");
  const Bytes right = ReadFile(twin.data() / name);
  WriteAt(twin.data() / name, kPageBytes, Bytes(kPageBytes, '\0'));
  EXPECT_EQ(why_refuse(), "the native twin had a row wrong");

  WriteAt(twin.data() / name, 0, right);
  twin.Start();
  twin.Connect().Query("select count(*) from relics");
  twin.Stop();
  WriteAt(twin.data() / name, kPageBytes, Bytes(kPageBytes, '\0'));
  EXPECT_EQ(why_refuse(), "");
}

CLOGFS_ON_EACH_VERSION(Mishaps);

}  // namespace
}  // namespace clogfs::test
