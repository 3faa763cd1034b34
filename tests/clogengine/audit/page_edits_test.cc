// Editing table pages on a disk that loses power, and the notes that outgrow memory.

#include "clogengine/audit/evidence/scratch.h"
#include "tests/clogengine/audit/administrator.h"

namespace clogfs::sim {
namespace {

const Texts kTables = {"global/100", "global/200"};

Texts TablesOn(const DiskImage& image) {
  return {image.ReadFile(kTables[0]).value(), image.ReadFile(kTables[1]).value()};
}

// Turns each page of 'o' into one of 'n', as --hints would, and leaves any other alone.
void EditTables(Administrator& administrator) {
  Cluster& cluster = administrator.cluster();
  const ClusterView view = administrator.View();
  Repairer repairer(view, cluster.disk(), cluster.clock());
  repairer.CompleteTablePages();
  const auto edit_tables = [&](const EditTaker& take) {
    for (const std::string& table : kTables) {
      for (uint64_t offset = 0; offset < 2 * kPageBytes; offset += kPageBytes) {
        const Bytes page = cluster.image().ReadFile(table)->substr(offset, kPageBytes);
        if (page == Bytes(kPageBytes, 'o')) take({table, offset, page, Bytes(kPageBytes, 'n')});
      }
    }
  };
  RepairPlan plan{.earlier = repairer.IsUnfinished() ? RepairPlan::Earlier::kFinished
                                                     : RepairPlan::Earlier::kNone};
  if (TablesOn(cluster.image()) != Texts(2, Bytes(2 * kPageBytes, 'n'))) plan.tables.emplace_back();
  repairer.Apply(plan, {}, edit_tables);
}

TEST(TablePages, AnInterruptedEditOrUndoCanBeFinishedAndCanBeUndone) {
  const Texts old_tables(2, Bytes(2 * kPageBytes, 'o'));
  const Texts new_tables(2, Bytes(2 * kPageBytes, 'n'));
  Administrator first(EmptyCluster());
  for (const std::string& table : kTables) first.cluster().PutFile(table, old_tables[0]);
  first.cluster().image().SyncEverything();

  const auto is_whole_or_refused = [&](const DiskImage& image) {
    return TablesOn(image) == old_tables || TablesOn(image) == new_tables ||
           Administrator(image).Kinds() == Texts{"unfinished"};
  };
  bool saw_torn_page = false;
  for (const DiskImage& image : first.Interruptions([&] { EditTables(first); })) {
    const Bytes page = TablesOn(image)[0].substr(0, kPageBytes);
    saw_torn_page |= page.find_first_not_of(page[0]) != Bytes::npos;
    ASSERT_TRUE(is_whole_or_refused(image));
    Administrator undoing(image);
    undoing.Undo();
    ASSERT_TRUE(TablesOn(undoing.cluster().image().OnlyDurable()) == old_tables);
    Administrator finishing(image);
    EditTables(finishing);
    ASSERT_TRUE(TablesOn(finishing.cluster().image().OnlyDurable()) == new_tables);
    ASSERT_EQ(finishing.Kinds(), Texts{});
    finishing.Undo();
    ASSERT_TRUE(TablesOn(finishing.cluster().image()) == old_tables);
  }
  EXPECT_TRUE(saw_torn_page);
  for (const DiskImage& image : first.Interruptions([&] { first.Undo(); })) {
    ASSERT_TRUE(is_whole_or_refused(image));
    Administrator next(image);
    next.Undo();
    ASSERT_TRUE(TablesOn(next.cluster().image()) == old_tables);
  }
}

TEST(Notes, ThatOutgrowTheHeapAreKept) {
  Scratch scratch(kMiB);
  Column<uint64_t> column(scratch);
  // More blocks than may be resident at once, and more than one extent of the file.
  constexpr Entry kBlocks = 150;
  const auto place = [](Entry block) { return block * 28'000'001; };
  for (Entry block = 0; block < kBlocks; ++block) column.At(place(block)) = block + 1;
  for (Entry block = 0; block < kBlocks; ++block) {
    ASSERT_EQ(column.Get(place(block)), block + 1);
    ASSERT_EQ(column.Get(place(block) + 1), 0U);
  }
  EXPECT_FALSE(column.MayHave({1 << 16, 1 << 20}));
}

}  // namespace
}  // namespace clogfs::sim
