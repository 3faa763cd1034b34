// Which pages a server can have written.

#include "clogengine/pg/page_content.h"

#include "tests/clogengine/audit/administrator.h"

namespace clogfs::sim {
namespace {

constexpr std::array kAllSlrus = {Slru::kXact,    Slru::kCommitTs,    Slru::kOffsets,
                                  Slru::kMembers, Slru::kWideOffsets, Slru::kWideMembers};

bool Possible(Slru slru, ByteView page) { return IsPossible({{slru, 1}, 1}, page); }

Bytes Repeated(const std::string& text) {
  Bytes page;
  while (page.size() < kPageBytes) page += text;
  return page.substr(0, kPageBytes);
}

// Each status comes with its weight.
Bytes StatusesAtRandom(std::array<uint64_t, 4> weights, Random& random) {
  Bytes page(kPageBytes, '\0');
  for (Xid xid = 0; xid < kXidsPerPage; ++xid) {
    uint64_t draw = random.Below(weights[0] + weights[1] + weights[2] + weights[3]);
    unsigned status = 0;
    while (draw >= weights[status]) draw -= weights[status++];
    page[xid / 4] = static_cast<char>(page[xid / 4] | status << xid % 4 * 2);
  }
  return page;
}

TEST(PageContent, NoiseAndTextAreImpossibleInEverySlru) {
  Random random(1);
  for (const Slru slru : kAllSlrus) {
    EXPECT_TRUE(Possible(slru, Bytes(kPageBytes, '\0')));
    EXPECT_FALSE(Possible(slru, Bytes(kPageBytes / 2, '\0')));
    for (const uint64_t one_in : {1, 2, 8}) {
      Bytes page(kPageBytes, '\xFF');
      for (char& byte : page)
        byte = random.OneIn(one_in) ? static_cast<char>(random.Below(256)) : byte;
      EXPECT_FALSE(Possible(slru, page)) << one_in;
      EXPECT_FALSE(Possible(slru, page.substr(0, kPageBytes / 2) + Bytes(kPageBytes / 2, '\0')));
    }
    for (const char* text : {"garbage", "y\n", "The quick brown fox jumps over the lazy dog.\n",
                             "2026-03-02 09:14:07 UTC LOG:  checkpoint starting: time\n"}) {
      EXPECT_FALSE(Possible(slru, Repeated(text))) << text;
    }
    for (const char* fill : {"U", "\xFF"}) {
      EXPECT_EQ(Possible(slru, Repeated(fill)), slru == Slru::kXact);
    }
  }
}

TEST(PageContent, AHugeCommitMayBeCaughtAmongOtherTransactions) {
  Random random(2);
  for (const std::array<uint64_t, 4> weights : {std::array<uint64_t, 4>{1, 1, 1, 0},
                                                {0, 1, 1, 1},
                                                {1, 1, 0, 1},
                                                {1, 30, 20, 50},
                                                {1, 90, 2, 5},
                                                {0, 0, 1, 9}}) {
    EXPECT_TRUE(Possible(Slru::kXact, StatusesAtRandom(weights, random))) << weights[1];
  }
}

TEST(PageContent, AnOriginMayBringAnyTime) {
  Random random(3);
  Bytes page(kPageBytes, '\0');
  for (size_t at = 0; at + 10 <= kPageBytes; at += 10) {
    PutAt<uint64_t>(page, at, random.Below(~uint64_t{0}));
    PutAt<uint16_t>(page, at + 8, 1 + random.Below(300));
  }
  EXPECT_TRUE(Possible(Slru::kCommitTs, page));
}

TEST(PageContent, OffsetsMayWrapRoundAndHaveGaps) {
  Bytes page(kPageBytes, '\0');
  for (Entry place = 0; place < kPageBytes / 4; ++place) {
    if (place % 7 != 0) PutAt<Entry>(page, place * 4, (place - 1000) * 300);
  }
  EXPECT_TRUE(Possible(Slru::kOffsets, page));
}

TEST(PageContent, AMemberHasOneOfSixLockModes) {
  Bytes page(kPageBytes, '\0');
  for (int mode = 0; mode < 256; ++mode) {
    page[42] = static_cast<char>(mode);
    EXPECT_EQ(Possible(Slru::kMembers, page), mode < 6) << mode;
  }
}

}  // namespace
}  // namespace clogfs::sim
