// A moment's run of each fuzz target, and the inputs on which the fuzzer once failed.

#include "tests/fuzz/targets.h"

#include <gtest/gtest.h>

#include "tests/sim/random.h"

namespace clogfs::fuzz {
namespace {

bool Accepts(const Target& target, const Bytes& input) {
  try {
    return target.run(input);
  } catch (const BrokenProperty& broken) {
    ADD_FAILURE() << "it does not hold that " << broken.property << ", for "
                  << testing::PrintToString(input);
    return false;
  }
}

Bytes Mutated(Bytes input, sim::Random& random) {
  for (uint64_t edits = 1 + random.Below(3); edits > 0 && !input.empty(); --edits) {
    const size_t at = random.Below(input.size());
    if (random.OneIn(8)) {
      input.erase(at, 1 + random.Below(input.size()));
    } else if (random.OneIn(4)) {
      input.insert(at, input.substr(at, random.Below(8)));
    } else {
      input[at] = static_cast<char>(input[at] ^ 1 << random.Below(8));
    }
  }
  return input;
}

using Fuzzing = testing::TestWithParam<Target>;

TEST_P(Fuzzing, SeedsAreAcceptedAndTheirMutationsDoNoHarm) {
  constexpr int kMutations = 1000;
  const std::vector<Bytes> seeds = GetParam().seeds();
  for (const Bytes& seed : seeds) {
    EXPECT_TRUE(Accepts(GetParam(), seed)) << testing::PrintToString(seed);
  }
  sim::Random random(1);
  int accepted = 0;
  for (int i = 0; i < kMutations && !HasFailure(); ++i) {
    accepted += Accepts(GetParam(), Mutated(random.Among(seeds), random)) ? 1 : 0;
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, kMutations);
}

INSTANTIATE_TEST_SUITE_P(, Fuzzing, testing::ValuesIn(AllTargets()),
                         [](const auto& target) { return target.param.name; });

TEST(SurveyReply, ThatDoesNotFitItsRequestIsRefused) {
  const Target target = SurveyReplyTarget();
  const auto accepts_with = [&](const std::string& part, const std::string& replacement) {
    Bytes replies = target.seeds().at(0);
    return Accepts(target, replies.replace(replies.find(part), part.size(), replacement));
  };
  EXPECT_TRUE(accepts_with("[2,2]", "[2,4095]"));
  EXPECT_FALSE(accepts_with("[2,2]", "[0,2]"));
  EXPECT_FALSE(accepts_with("[2,2]", "[3,2]"));
  EXPECT_FALSE(accepts_with(R"("facts":[)", R"("facts":[],"others":[)"));
  EXPECT_FALSE(accepts_with(R"("bytes":[)", R"("bytes":[1,)"));
  ASSERT_FALSE(accepts_with("[2,2]", "[2,4096]"));
  ASSERT_FALSE(HasFailure()) << "the next would take all memory";
  EXPECT_FALSE(accepts_with("[2,2]", "[2,4294967295]"));
}

}  // namespace
}  // namespace clogfs::fuzz
