// The tables that a cluster should have, and the reading of them. Whatever is absent or cannot be
// read goes into the coverage here, so that no reader can pass it over.
//
// What should exist comes from the catalogs. But their own rows may hang on a lost XID, or be only
// in the WAL, so a file that they do not list is left out only if it is provably an orphan.

#pragma once

#include <set>
#include <utility>

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/audit/evidence/coverage.h"
#include "clogengine/base/jobs.h"

namespace clogfs {

// Each part is empty if no catalog has it. A table that all databases share has no database.
struct TableName {
  // As SQL has it, such as "public"."orders". Empty without a name.
  std::string Quoted() const;

  std::optional<std::string> database;
  std::optional<std::string> schema;
  std::optional<std::string> name;
  std::optional<std::string> toast_of;  // The table whose long values it holds, quoted.
};

struct Table {
  bool IsListed() const { return oid != 0; }
  // Such as: "public"."orders" in the database "shop".
  std::string Text() const;

  std::string file;  // Its first, from the data directory.
  FileChange id;     // As the WAL names it.
  uint64_t bytes = 0;
  bool logged = true;
  TableName name;
  uint32_t oid = 0;
  std::string home;  // The folder of the catalogs that have it.
  // These two only if its row in pg_class is sure to be live.
  Horizon horizon;
  bool had_rows = false;  // At its last VACUUM or ANALYZE.
  bool has_toast = false;
};

class Tables {
 public:
  // Whether replay may yet write or remove what is there, so that it is no damage as it is.
  using ReplayTest = std::function<bool(const FileChange&)>;
  // Returns whether it found the page whole.
  using PageTaker = std::function<bool(uint32_t block, ByteView page)>;

  Tables(const ClusterView& view, const Bounds& bounds, const OutcomeSource& outcome_of,
         ReplayTest awaits_replay, const Budget& budget, Coverage& coverage);

  // All whose rows the next server may see. The smallest come first, since the catalogs are among
  // them and tell of many transactions.
  const std::vector<Table>& all() const { return tables_; }
  const std::vector<Table>& empty_ones() const { return empty_ones_; }
  // Passes on the pages that look sound. False if it stopped, for lack of time or by `has_enough`.
  bool ForEachPage(const Table& table, const PageTaker& take,
                   const std::function<bool()>& has_enough = {});
  // The same for all from `first` on, on all cores. A page goes to `digest` on any thread, together
  // with the Digest of its stretch. Those come to `take` in order, and the last of a table with
  // true.
  template <typename Digest>
  bool DigestAll(size_t first, const std::function<bool(ByteView, Digest&)>& digest,
                 const std::function<void(const Table&, const Digest&, bool is_last)>& take,
                 const std::function<bool()>& has_enough);
  bool AwaitsReplay(const Table& table, uint32_t block) const {
    return awaits_replay_({table.id.database, table.id.file, block});
  }
  const TableFiles& files() const { return files_; }

 private:
  struct Fork {
    FileChange id;
    std::map<uint32_t, uint64_t> sizes;  // By the number of the file.
    bool logged = true;
  };

  // What the reading of some of a table's pages has met.
  struct Reading {
    void Add(const Reading& later);

    // The first, and how many, of those that replay will not mend, and of those that it may.
    std::array<std::pair<uint32_t, uint64_t>, 2> bad{};
    uint64_t blank = 0;
    bool has_rows = false;
    std::optional<uint32_t> index_at;  // No catalog lists it, and that page came before any row.
    std::optional<std::system_error> error;
  };
  struct Stretch {
    const Table* table = nullptr;
    uint32_t first = 0;
    uint32_t end = UINT32_MAX;
  };

  // Thread-safe.
  Reading Read(const Stretch& stretch, const PageTaker& take) const;
  std::vector<std::vector<Stretch>> TasksFrom(size_t first) const;
  void Conclude(const Table& table, const Reading& reading, bool is_whole);
  bool GoesOn(const std::function<bool()>& has_enough);
  static Stretch StretchOf(const Table& table, uint32_t first);

  void ListParent(const std::string& parent, const FileChange& id);
  void ListFolder(const std::string& folder, uint32_t database);
  bool AddListed(const Database& database, bool with_shared);
  void Add(Table table, const Relation& relation, const std::string& access_method);
  void Miss(Unseen::Cause cause, const FileChange& place, const std::string& file,
            const std::string& message);
  void Miss(const std::system_error& error, const FileChange& place, const std::string& file);

  void MissCatalog(const std::string& file, uint32_t database, const std::string& what);

  const Bounds& bounds_;
  Directory& data_;
  const ReplayTest awaits_replay_;
  const Budget& budget_;
  Coverage& coverage_;
  const TableFiles files_;
  Catalogs catalogs_;
  // A standby has no unlogged tables, and recovery empties them.
  const bool keeps_unlogged_ =
      bounds_.shut_down ||
      (bounds_.server_runs && bounds_.control.state == ClusterState::kInProduction);

  std::map<std::string, Fork> unclaimed_;  // Main forks on disk that no catalog has claimed yet.
  std::vector<Table> tables_;
  std::vector<Table> empty_ones_;
  std::set<std::string> read_;
  uint64_t total_bytes_ = 0;
  uint64_t bytes_done_ = 0;
};

template <typename Digest>
bool Tables::DigestAll(size_t first, const std::function<bool(ByteView, Digest&)>& digest,
                       const std::function<void(const Table&, const Digest&, bool)>& take,
                       const std::function<bool()>& has_enough) {
  constexpr size_t kMostTasksHeld = 32;
  const std::vector<std::vector<Stretch>> tasks = TasksFrom(first);
  Ahead<std::vector<std::pair<Reading, Digest>>> results(
      tasks.size(), kMostTasksHeld, [&](size_t i) {
        if (tasks[i].size() > 1 && !files_.IsCached(tasks[i].back().table->file)) {
          for (const Stretch& one : tasks[i]) files_.ReadAhead(one.table->file, one.table->bytes);
        }
        std::vector<std::pair<Reading, Digest>> all;
        for (const Stretch& one : tasks[i]) {
          Digest of{};
          Reading reading = Read(one, [&](uint32_t, ByteView page) { return digest(page, of); });
          all.emplace_back(std::move(reading), std::move(of));
        }
        return all;
      });
  Reading so_far;
  for (const std::vector<Stretch>& task : tasks) {
    if (!GoesOn(has_enough)) return false;
    for (auto stretch = task.begin(); const auto& [reading, of] : results.Take()) {
      const auto& [table, from, end] = *stretch++;
      const bool is_an_index = so_far.index_at.has_value();
      so_far.Add(reading);
      const Digest none{};
      take(*table, is_an_index ? none : of, end == UINT32_MAX);
      bytes_done_ += std::min(table->bytes, end * kPageBytes) - from * kPageBytes;
      if (end == UINT32_MAX) Conclude(*table, std::exchange(so_far, {}), true);
    }
  }
  return true;
}

}  // namespace clogfs
