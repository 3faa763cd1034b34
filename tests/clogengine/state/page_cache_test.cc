#include "clogengine/state/page_cache.h"

#include <gtest/gtest.h>

namespace clogfs::test {
namespace {

class TwoPageCache : public testing::Test {
 protected:
  static PageId Page(PageNumber page, uint32_t segment = 0) {
    return {{Slru::kXact, segment}, page};
  }

  PageCache cache_{2 * kPageBytes};
  const SharedBytes old_ = Share("old");
  const SharedBytes new_ = Share("new");
};

TEST_F(TwoPageCache, TheLeastRecentlyUsedPageMakesRoom) {
  cache_.PutUnchanged(Page(0), old_);
  cache_.PutUnchanged(Page(1), old_);
  cache_.Find(Page(0));
  cache_.PutUnchanged(Page(2), old_);
  EXPECT_TRUE(cache_.Find(Page(0)));
  EXPECT_FALSE(cache_.Find(Page(1)));
}

TEST_F(TwoPageCache, WhatIsSetAsideComesOutOfTheUnchangedPages) {
  cache_.SetAside(kPageBytes);
  cache_.PutUnchanged(Page(0), old_);
  cache_.PutChanged(Page(1), new_, 10);
  EXPECT_FALSE(cache_.Find(Page(0)));
  EXPECT_EQ(cache_.ChangedShare(), 0.5);
}

TEST_F(TwoPageCache, ChangedPagesStayEvenBeyondItsSizeUntilTheCatalogHasThem) {
  for (PageNumber page = 0; page < 4; ++page) cache_.PutChanged(Page(page), new_, 10 + page);
  for (PageNumber page = 0; page < 4; ++page) EXPECT_TRUE(cache_.Find(Page(page)));
  EXPECT_EQ(cache_.ChangedShare(), 2);
  cache_.Release(10);
  EXPECT_FALSE(cache_.Find(Page(0)));
  EXPECT_TRUE(cache_.Find(Page(1)));
}

TEST_F(TwoPageCache, APageThatChangedAgainIsNotReleasedWithItsOlderRecord) {
  cache_.PutChanged(Page(0), old_, 10);
  cache_.PutChanged(Page(0), new_, 20);
  cache_.Release(10);
  for (PageNumber page = 1; page < 4; ++page) cache_.PutUnchanged(Page(page), old_);
  EXPECT_EQ(cache_.Find(Page(0)), new_);
}

TEST_F(TwoPageCache, AnImageFromTheCatalogNeverReplacesAChangedOne) {
  cache_.PutChanged(Page(0), new_, 10);
  cache_.PutUnchanged(Page(0), old_);
  EXPECT_EQ(cache_.Find(Page(0)), new_);
}

TEST_F(TwoPageCache, ForgettingASegmentSparesItsNeighbours) {
  for (uint32_t segment = 0; segment < 3; ++segment) {
    cache_.PutChanged(Page(0, segment), new_, 10);
    cache_.PutChanged(Page(31, segment), new_, 10);
  }
  cache_.Forget({Slru::kXact, 1});
  EXPECT_FALSE(cache_.Find(Page(0, 1)) || cache_.Find(Page(31, 1)));
  EXPECT_TRUE(cache_.Find(Page(31, 0)) && cache_.Find(Page(0, 2)));
}

}  // namespace
}  // namespace clogfs::test
