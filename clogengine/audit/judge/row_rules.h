// Counts the rows of some kind in each table, and names the tables.

#pragma once

#include "clogengine/pg/heap/catalogs.h"

namespace clogfs {

// Some rows of one table.
struct RowSample {
  void Add(RowPlace place, size_t most_kept);

  uint64_t rows = 0;
  std::vector<RowPlace> first;
};

struct AffectedRelation {
  // Such as: table "public"."orders" in the database "shop".
  std::string Text() const;

  std::string file;
  RelationName name;
  RowSample affected;
  RowSample damaged;  // Those of them that are wrong in themselves.
};

enum class RowState { kUnaffected, kAffected, kDamaged };

inline constexpr size_t kRowsInSample = 10;
inline constexpr size_t kDamagedRowsListed = 1000;

// The relations with the most rows come first.
void NameAndSort(const ClusterView& view, std::vector<AffectedRelation>& relations);

template <typename Judge>
std::vector<AffectedRelation> TakeCensus(const ClusterView& view, TableScan& scan,
                                         const Judge& state_of) {
  std::vector<AffectedRelation> relations;
  for (const Relation& relation : scan.relations()) {
    AffectedRelation one{relation.path};
    scan.ForEachPage(relation, [&](uint32_t block, ByteView page) {
      HeapPage(page).ForEachRow([&](const HeapRow& row) {
        const RowState state = state_of(row);
        if (state != RowState::kUnaffected) one.affected.Add({block, row.item}, kRowsInSample);
        if (state == RowState::kDamaged) one.damaged.Add({block, row.item}, kDamagedRowsListed);
      });
    });
    if (one.affected.rows > 0) relations.push_back(std::move(one));
  }
  NameAndSort(view, relations);
  return relations;
}

// Such as "(0,1)".
std::string CtidText(RowPlace place);

// A statement for pg_surgery, whose `function` takes a table and its ctids. Empty without a name.
std::string SurgeryCall(std::string_view function, const AffectedRelation& relation);

}  // namespace clogfs
