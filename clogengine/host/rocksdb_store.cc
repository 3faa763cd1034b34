#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/sst_partitioner.h>
#include <rocksdb/table.h>
#include <rocksdb/version.h>

#include <filesystem>
#include <stdexcept>

#include "clogengine/host/store.h"
#include "iosched/descriptor.h"

namespace clogfs {
namespace {

void Check(const rocksdb::Status& status, const std::string& action) {
  if (!status.ok()) throw std::runtime_error("could not " + action + ": " + status.ToString());
}

// Failures reach the daemon's log as exceptions. RocksDB's own log would only grow the state.
class SilentLogger final : public rocksdb::Logger {
 public:
  using Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

// The defaults suit a large database. They would preallocate 75 MB and start a dozen threads.
rocksdb::Options SmallOptions(StoreAccess access) {
  rocksdb::Options options;
  options.create_if_missing = options.error_if_exists = access == StoreAccess::kCreate;
  options.info_log = std::make_shared<SilentLogger>();
  options.allow_fallocate = false;
  options.max_background_jobs = 2;
  options.max_file_opening_threads = 1;
  options.max_open_files = 48;
  options.table_cache_numshardbits = 0;
  options.max_manifest_file_size = kMiB;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  options.skip_stats_update_on_db_open = true;
  options.max_bgerror_resume_count = 0;
  options.avoid_flush_during_shutdown = true;
  options.write_buffer_size = 8 * kMiB;
  options.arena_block_size = 64 * kKiB;
  options.writable_file_max_buffer_size = 256 * kKiB;
  options.target_file_size_base = 8 * kMiB;
  // Each flush has the head, summaries and pages, and so overlaps every table. A small first level,
  // with each kind of key in tables of its own, lets the pages move down without being rewritten.
  options.max_bytes_for_level_base = 4 * kMiB;
  options.sst_partitioner_factory = rocksdb::NewSstPartitionerFixedPrefixFactory(1);
  options.compression = rocksdb::kLZ4Compression;

  rocksdb::BlockBasedTableOptions table;
  table.block_size = 8 * kKiB;
  // Whatever the library's defaults become, so that an older one can still read the catalog.
  table.format_version = 5;
  table.checksum = rocksdb::kXXH3;
  // Pages that compress well give a table an index too large for the cache, unless it is in parts.
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  table.block_cache = rocksdb::NewLRUCache(kMiB, 0);
  table.cache_index_and_filter_blocks = true;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

// A stand-in for a database whose list of tables is damaged, made of links to those tables.
class RepairedFolder {
 public:
  RepairedFolder(const std::string& database, const rocksdb::Options& options)
      : path_(std::filesystem::temp_directory_path() / "clogfs-salvage-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) ThrowErrno(errno, "create", path_);
    remover_ = {nullptr, [path = path_](void*) {
                  std::error_code ignored;
                  std::filesystem::remove_all(path, ignored);
                }};
    for (const auto& entry : std::filesystem::directory_iterator(database)) {
      const std::filesystem::path& table = entry.path();
      if (table.extension() == ".sst") create_symlink(table, path_ / table.filename());
    }
    Check(rocksdb::RepairDB(path_, options), "salvage the copy");
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
  std::shared_ptr<void> remover_;
};

// The key that lies `step` further on, counting in its last bytes. Empty past the last.
Bytes Advanced(Bytes key, uint64_t step) {
  for (size_t at = key.size(); at-- > 0 && step > 0; step >>= 8) {
    step += static_cast<unsigned char>(key[at]);
    key[at] = static_cast<char>(step);
  }
  return step > 0 ? Bytes() : key;
}

class RocksDbStore final : public Store {
 public:
  RocksDbStore(const std::string& path, StoreAccess access) {
    const rocksdb::Options options = SmallOptions(access);
    if (access == StoreAccess::kSalvage) repaired_.emplace(path, options);
#if ROCKSDB_MAJOR >= 10
    std::unique_ptr<rocksdb::DB> db;
#else
    rocksdb::DB* db = nullptr;
#endif
    Check(access >= StoreAccess::kRead
              ? rocksdb::DB::OpenForReadOnly(options, repaired_ ? repaired_->path() : path, &db)
              : rocksdb::DB::Open(options, path, &db),
          "open the copy");
    db_ = std::unique_ptr<rocksdb::DB>(std::move(db));  // NOLINT(performance-move-const-arg)
  }

  std::optional<Bytes> Get(ByteView key) override {
    Bytes value;
    const rocksdb::Status status = db_->Get({}, key, &value);
    if (status.IsNotFound()) return std::nullopt;
    Check(status, "read the copy");
    return value;
  }

  void Scan(ByteView prefix, const std::function<void(ByteView, ByteView)>& visit) override {
    const std::unique_ptr<rocksdb::Iterator> row(db_->NewIterator({}));
    for (row->Seek(prefix); row->Valid() && row->key().starts_with(prefix); row->Next()) {
      visit(row->key().ToStringView(), row->value().ToStringView());
    }
    Check(row->status(), "read the copy");
  }

  // There is no telling where a bad block ends, so the scan goes on ever further behind it.
  bool Salvage(ByteView prefix, const std::function<void(ByteView, ByteView)>& visit) override {
    constexpr size_t kLongestKey = 7;
    bool whole = true;
    Bytes from(prefix);
    for (uint64_t step = 1; from.starts_with(prefix); step += step / 2 + 1) {
      const std::unique_ptr<rocksdb::Iterator> row(db_->NewIterator({}));
      for (row->Seek(from); row->Valid() && row->key().starts_with(prefix); row->Next()) {
        visit(row->key().ToStringView(), row->value().ToStringView());
        from = row->key().ToString();
        step = 1;
      }
      if (row->status().ok()) break;
      whole = false;
      from.resize(kLongestKey);
      from = Advanced(from, step);
    }
    return whole;
  }

  void Write(const StoreBatch& batch) override {
    rocksdb::WriteBatch rows;
    for (const auto& [key, value] : batch) {
      Check(value ? rows.Put(key, *value) : rows.Delete(key), "write the copy");
    }
    // The intent log is this database's write-ahead log. A batch lands in one memtable, and a
    // flush installs that memtable whole or not at all.
    rocksdb::WriteOptions write;
    write.disableWAL = true;
    Check(db_->Write(write, &rows), "write the copy");
    Check(db_->Flush({}), "flush the copy");
  }

  void SetPaused(bool paused) override {
    if (paused == paused_) return;
    Check(paused ? db_->PauseBackgroundWork() : db_->ContinueBackgroundWork(), "pause the copy");
    paused_ = paused;
  }

 private:
  std::optional<RepairedFolder> repaired_;
  std::unique_ptr<rocksdb::DB> db_;
  bool paused_ = false;
};

}  // namespace

StoreOpener RocksDbOpener(const std::string& data_directory) {
  return [data_directory](const std::string& folder, StoreAccess access) {
    return std::make_unique<RocksDbStore>(data_directory + "/" + folder, access);
  };
}

}  // namespace clogfs
