// The values that a table's unique indexes and exclusion constraints keep apart.
//
// Without a server, only some columns can be compared: those whose equal values have equal bytes.
// Any other part of a key is left out, so rows may seem to share a key that they do not.

#pragma once

#include "clogengine/audit/evidence/tables.h"

namespace clogfs {

class UniqueKeys {
 public:
  // A table that the catalogs do not describe gets one key, which all its rows seem to share.
  // `is_live` judges the rows of pg_index.
  UniqueKeys(Catalogs& catalogs, const Table& table,
             const std::function<bool(const HeapRow&)>& is_live);

  size_t size() const { return keys_.size(); }
  // Whether rows that seem to share it really do.
  bool IsExact(size_t key) const { return keys_[key].exact; }
  // Empty if a NULL exempts the row. Different keys give different digests.
  std::optional<uint64_t> DigestOf(size_t key, const HeapRow& row) const;

  struct ColumnShape {
    int16_t bytes = 0;  // -1 if each value says.
    char alignment = 'c';
    bool comparable = false;
  };

  // Empty for NULL. A value that is compressed, kept elsewhere or not stored has no bytes.
  static std::optional<ByteView> ValueOf(const HeapRow& row, std::span<const ColumnShape> columns,
                                         size_t column);

 private:
  struct Key {
    std::vector<int16_t> columns;  // From 1. -2 is the OID in a catalog's row, up to 11.
    bool exact = true;
    bool nulls_are_equal = false;
  };

  void ReadColumns(Catalogs& catalogs, const Table& table);
  void AddKey(const HeapRow& index, PostgresVersion version);

  std::vector<ColumnShape> columns_;
  std::vector<Key> keys_;
};

}  // namespace clogfs
