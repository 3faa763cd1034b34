// The catalog, on real RocksDB.

#include "clogengine/state/catalog.h"

#include <gtest/gtest.h>

#include "clogengine/pg/control_file.h"
#include "tests/files.h"

namespace clogfs::test {
namespace {

constexpr SegmentId kFirst{Slru::kXact, 1};
constexpr SegmentId kSecond{Slru::kCommitTs, 0x28028};

class RocksDbCatalog : public testing::Test {
 protected:
  Catalog Open(StoreAccess access) {
    return Catalog(RocksDbOpener(scratch_.path())("catalog", access));
  }

  static PagesRecord Pages(SegmentId segment, PageNumber first, PageNumber count, unsigned seed) {
    PagesRecord record{segment, {static_cast<uint32_t>((first + count) * kPageBytes)}, first};
    for (PageNumber page = first; page < first + count; ++page) {
      record.images.push_back(Share(Noise(kPageBytes, seed + page)));
      record.summary.crcs.at(page) = Crc32c(*record.images.back());
    }
    return record;
  }

  void Apply(StoreAccess access, const std::vector<LogRecord>& records, CatalogHead head) {
    CatalogUpdate update;
    for (const LogRecord& record : records) update.Add(record);
    Open(access).Apply(std::move(update), head);
  }

  const ScratchFolder scratch_;
};

TEST_F(RocksDbCatalog, WhatWasAppliedIsThereAfterReopening) {
  const Bytes control = Noise(300, 0) + Bytes(kControlFileBytes - 300, '\0');
  Apply(StoreAccess::kCreate,
        {Pages(kFirst, 0, 2, 100), Pages(kSecond, 0, 32, 200), Pages(kFirst, 1, 1, 300),
         ControlRecord{{control}}},
        {.epoch = 7, .applied = 1ULL << 40});

  const Catalog catalog = Open(StoreAccess::kRead);
  EXPECT_EQ(catalog.Head().epoch, 7U);
  EXPECT_EQ(catalog.Head().applied, 1ULL << 40);
  EXPECT_TRUE(catalog.Control().images == std::vector{control});
  EXPECT_EQ(catalog.Segments().size(), 2U);
  EXPECT_TRUE(catalog.Segments().at(kSecond).Matches(31, Noise(kPageBytes, 231)));
  EXPECT_TRUE(catalog.Page({kFirst, 0}) == Noise(kPageBytes, 100));
  EXPECT_TRUE(catalog.Page({kFirst, 1}) == Noise(kPageBytes, 301));
  EXPECT_FALSE(catalog.Page({kFirst, 2}));
}

TEST_F(RocksDbCatalog, ANameThatComesRoundAgainKeepsNoneOfItsOldPages) {
  Apply(StoreAccess::kCreate, {Pages(kFirst, 0, 32, 100), Pages(kSecond, 0, 1, 200)}, {1, 1});
  Apply(StoreAccess::kReadWrite,
        {ForgetRecord{kFirst}, Pages(kFirst, 0, 1, 300), ForgetRecord{kSecond}}, {1, 2});

  const Catalog catalog = Open(StoreAccess::kRead);
  EXPECT_FALSE(catalog.Segments().contains(kSecond));
  EXPECT_TRUE(catalog.Page({kFirst, 0}) == Noise(kPageBytes, 300));
  EXPECT_FALSE(catalog.Page({kFirst, 31}));
}

TEST_F(RocksDbCatalog, ReadingChangesNoFile) {
  Apply(StoreAccess::kCreate, {Pages(kFirst, 0, 1, 100)}, {1, 1});
  const Listing before = ListTree(scratch_.path());
  EXPECT_TRUE(Open(StoreAccess::kRead).Page({kFirst, 0}));
  EXPECT_EQ(Differences(before, ListTree(scratch_.path())), "");
}

TEST_F(RocksDbCatalog, AMissingOrHeadlessOneIsAnErrorAndNotAnEmptyCatalog) {
  EXPECT_THROW(Open(StoreAccess::kReadWrite), std::runtime_error);
  EXPECT_THROW(Open(StoreAccess::kCreate).Head(), Malformed);
}

TEST_F(RocksDbCatalog, ADamagedPageIsAnError) {
  Apply(StoreAccess::kCreate, {Pages(kFirst, 0, 8, 100)}, {1, 1});
  for (const std::string& name : NamesIn(scratch_ / "catalog")) {
    const Path file = scratch_ / "catalog" / name;
    const size_t at = ReadFile(file).find(Noise(kPageBytes, 104).substr(1000, 32));
    if (at != Bytes::npos) FlipBit(file, at);
  }
  EXPECT_THROW(Open(StoreAccess::kRead).Page({kFirst, 4}), std::runtime_error);
}

}  // namespace
}  // namespace clogfs::test
