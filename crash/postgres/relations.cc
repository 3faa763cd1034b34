#include "crash/postgres/relations.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "crash/postgres/digest.h"

namespace clogfs::crash {
namespace {

// Looking a value up without the index reads the whole table, so a large one gets fewer.
constexpr int64_t kPagesToRead = 200;
constexpr int64_t kLeastSamples = 2;
constexpr int64_t kMostSamples = 25;

struct Relation {
  std::string oid;
  std::string name;
  char kind;
  bool is_logged;
  bool is_catalog;
  bool is_btree;
};

class Relations {
 public:
  Relations(rig::Connection& session, PostgresVersion version)
      : session_(session), version_(version) {}

  void TryAll(const std::set<uint32_t>& touched, bool logged_tables_were_read) {
    const std::vector<Relation> all = List(touched);
    for (const Relation& one : all) {
      if (one.kind == 'i') {
        CheckIndex(one);
      } else if (one.kind == 'S' || !one.is_logged || !logged_tables_were_read) {
        Try("Reading", one, "select count((crash_row.*)::text) from only {0} crash_row");
      }
    }
    for (const Relation& one : all) {
      if (one.kind != 'r' || one.is_catalog) continue;
      // A constraint will often refuse the row, but only after the table has taken it.
      Try("Adding to", one,
          version_ < kPostgres10
              ? "begin; insert into {0} select * from only {0} limit 100; rollback"
              : "begin; insert into {0} overriding system value select * from only {0} limit 100; "
                "rollback");
      Try("Adding to", one, "begin; insert into {0} default values; rollback");
      Try("Vacuuming", one, "vacuum {0}");
    }
  }

 private:
  // A relation counts as touched if its table is, since either may lag the other.
  std::vector<Relation> List(const std::set<uint32_t>& touched) {
    std::vector<Relation> all;
    for (const rig::Row& row : session_.Query(fmt::format(
             "select r.oid, r.oid::regclass, r.relkind, r.relpersistence = 'p', r.oid < 16384, "
             "r.relam = 403 from pg_class r left join pg_index i on i.indexrelid = r.oid join "
             "pg_class c on c.oid = coalesce(i.indrelid, r.oid) where r.relkind in ('r', 'm', 'S', "
             "'i') and c.relispopulated and r.relpersistence <> 't' and coalesce(i.indisvalid, "
             "true) "
             "and (r.oid >= 16384 or r.relkind = 'i') and not {} and "
             "array[pg_relation_filenode(r.oid), "
             "pg_relation_filenode(c.oid)] && '{{{}}}'::oid[] order by r.oid",
             kIsLocked, fmt::join(touched, ","))))
      all.push_back({row[0], row[1], row[2].at(0), row[3] == "t", row[4] == "t", row[5] == "t"});
    return all;
  }

  // Empty after an error that is the schema's own doing.
  std::optional<std::vector<rig::Row>> Ask(const char* doing, const Relation& relation,
                                           const std::string& sql) try {
    return session_.Query(sql);
  } catch (const rig::SqlError& error) {
    if (ShowsDamage(error))
      throw rig::SqlError(fmt::format("{} {}: {}", doing, relation.name, error.what()),
                          error.code());
    session_.Query("rollback");
    return std::nullopt;
  }

  void Try(const char* doing, const Relation& relation, std::string_view pattern) {
    Ask(doing, relation, fmt::format(fmt::runtime(pattern), relation.name));
  }

  void CheckIndex(const Relation& index) {
    if (index.is_btree && HasAmcheck()) {
      Ask("Checking index", index,
          fmt::format("select pg_temp.amcheck({}{})", index.oid,
                      version_ < kPostgres11 ? "" : ", true"));
    } else if (!index.is_catalog) {
      LookUpSamples(index);
    }
  }

  // Without the extension, which the script may have put anywhere, or not at all.
  bool HasAmcheck() {
    if (has_amcheck_) return *has_amcheck_;
    try {
      session_.Query(fmt::format(
          "create function pg_temp.amcheck(regclass{}) returns void language c strict as "
          "'$libdir/amcheck', 'bt_index_check'",
          version_ < kPostgres11 ? "" : ", boolean"));
      return *(has_amcheck_ = true);
    } catch (const rig::SqlError& error) {
      if (std::string_view(error.what()).find("amcheck") == std::string_view::npos) throw;
      return *(has_amcheck_ = false);
    }
  }

  // For an index of any kind: some of the table's values, the newest among them, are looked up
  // with the index and without.
  void LookUpSamples(const Relation& index) {
    const std::vector<rig::Row> facts = session_.Query(fmt::format(
        "select indrelid::regclass, pg_get_indexdef(indexrelid, 1, false), "
        "coalesce(pg_get_expr(indpred, indrelid), 'true'), 'operator(' || quote_ident(nspname) || "
        "'.' || oprname || ')', pg_relation_size(indrelid) / 8192 + 1, indrelid from pg_index join "
        "pg_opclass c on c.oid = indclass[0] join pg_amop on amopfamily = opcfamily and "
        "amoplefttype = opcintype and amoprighttype = opcintype and amoppurpose = 's' join "
        "pg_operator o on o.oid = amopopr join pg_namespace n on n.oid = oprnamespace where "
        "indexrelid = {} order by oprname <> '=', oprname <> '~=', oprname <> '@>', oprname <> "
        "'&&', "
        "amopstrategy limit 1",
        index.oid));
    if (facts.empty()) return;
    const rig::Row& is = facts[0];
    const auto places = Ask(
        "Reading the table of", index,
        fmt::format(
            "select array((select ctid from only {0} where {1} order by ctid desc limit {2}) "
            "union (select ctid from only {0} where {1} order by hashtext(ctid::text) "
            "limit {2}))",
            is[0], is[2],
            std::clamp<int64_t>(kPagesToRead / std::stoll(is[4]), kLeastSamples, kMostSamples)));
    if (!places) return;
    const std::string count = fmt::format(
        "select count(*) from (select {1} as crash_value from only {0} where ctid = "
        "any({4}::tid[]) "
        "offset 0) crash_sample, lateral (select 1 from only {0} where ({1}) {3} crash_value and "
        "({2}) offset 0) crash_match",
        is[0], is[1], is[2], is[3], rig::SqlLiteral(places->at(0).at(0)));
    const auto without =
        Ask("Reading the table of", index,
            "begin; set local enable_indexscan = off; set local enable_bitmapscan = "
            "off; set local enable_indexonlyscan = off; " +
                count);
    // The table's other indexes are hidden from the planner.
    const auto with =
        Ask("Searching index", index,
            fmt::format(
                "rollback; begin; update pg_index set indisvalid = false where indrelid = {} and "
                "indexrelid <> {}; set local enable_seqscan = off; {}",
                is[5], index.oid, count));
    session_.Query("rollback");
    if (!with || !without || with == without) return;
    throw Disagreement(fmt::format("index {} finds {} rows, where a scan of its table finds {}.",
                                   index.name, with->at(0).at(0), without->at(0).at(0)));
  }

  rig::Connection& session_;
  const PostgresVersion version_;
  std::optional<bool> has_amcheck_;
};

}  // namespace

void TryRelations(rig::Connection& session, PostgresVersion version,
                  const std::set<uint32_t>& touched, bool logged_tables_were_read) {
  Relations(session, version).TryAll(touched, logged_tables_were_read);
}

}  // namespace clogfs::crash
