#include "clogengine/audit/repair/unique_keys.h"

#include "clogengine/base/encoding.h"

namespace clogfs {
namespace {

constexpr int16_t kOidColumn = -2;
constexpr size_t kMostColumns = 1600;

// bool, bytea, "char", name, the integers, regproc, text, oid, oidvector, varchar, date, time, the
// timestamps and uuid.
bool EqualValuesHaveEqualBytes(uint32_t type) {
  constexpr std::array<uint32_t, 17> kTypes = {16, 17, 18,   19,   20,   21,   23,   24,  25,
                                               26, 30, 1043, 1082, 1083, 1114, 1184, 2950};
  return std::ranges::count(kTypes, type) > 0;
}

size_t AlignedFor(char alignment, size_t at) {
  const size_t unit = alignment == 'd' ? 8 : alignment == 'i' ? 4 : alignment == 's' ? 2 : 1;
  return (at + unit - 1) / unit * unit;
}

// Takes a value that begins with its length, and moves `at` past it. Throws Malformed.
ByteView TakeVarlena(ByteView data, size_t& at, char alignment) {
  // Padding is zeros, and a short header never is.
  if (GetAt<uint8_t>(data, at) == 0) at = AlignedFor(alignment, at);
  const auto lead = GetAt<uint8_t>(data, at);
  constexpr size_t kToastPointerBytes = 18;
  const bool is_short = (lead & 1) != 0;
  const size_t header = is_short ? 1 : 4;
  const size_t size = lead == 1  ? kToastPointerBytes
                      : is_short ? lead >> 1
                                 : GetAt<uint32_t>(data, at) >> 2;
  if (size < header || size > data.size() - at) throw Malformed("a value runs out of its row");
  const bool is_plain = lead != 1 && (lead & 3) != 2;
  at += size;
  return is_plain ? data.substr(at - size + header, size - header) : ByteView();
}

}  // namespace

UniqueKeys::UniqueKeys(Catalogs& catalogs, const Table& table,
                       const std::function<bool(const HeapRow&)>& is_live) {
  bool has_any_index = false;
  if (table.oid != 0) {
    ReadColumns(catalogs, table);
    catalogs.ForEachRow(table.home, kPgIndexOid, [&](const HeapRow& row) {
      has_any_index = true;
      try {
        if (GetAt<uint32_t>(row.columns, 4) == table.oid && is_live(row)) {
          AddKey(row, catalogs.version());
        }
      } catch (const Malformed&) {
        keys_.push_back({.exact = false});
      }
    });
  }
  if (!has_any_index) keys_.push_back({.exact = false});
}

void UniqueKeys::ReadColumns(Catalogs& catalogs, const Table& table) {
  const PostgresVersion version = catalogs.version();
  const size_t length_at = version < kPostgres16 ? 76 : 72;
  const size_t alignment_at = version < kPostgres14   ? 94
                              : version < kPostgres16 ? 93
                              : version < kPostgres18 ? 87
                                                      : 83;
  std::map<size_t, std::pair<VersionRank, ColumnShape>> likeliest;
  catalogs.ForEachRow(table.home, kPgAttributeOid, [&](const HeapRow& row) {
    if (row.columns.size() <= alignment_at || GetAt<uint32_t>(row.columns, 0) != table.oid) return;
    const size_t number = GetAt<uint16_t>(row.columns, length_at + 2);
    const std::pair ranked(
        catalogs.RankOf(row),
        ColumnShape{GetAt<int16_t>(row.columns, length_at), row.columns[alignment_at],
                    EqualValuesHaveEqualBytes(GetAt<uint32_t>(row.columns, 68))});
    auto& held = likeliest.try_emplace(number, ranked).first->second;
    if (held.first < ranked.first) held = ranked;
  });
  for (size_t number = 1; number <= kMostColumns && likeliest.contains(number); ++number) {
    columns_.push_back(likeliest[number].second);
  }
}

void UniqueKeys::AddKey(const HeapRow& index, PostgresVersion version) {
  const ByteView data = index.columns;
  // 11 added the number of key columns, and 15 the flag for NULLs.
  const size_t unique_at = version < kPostgres11 ? 10 : 12;
  const bool excludes = GetAt<uint8_t>(data, unique_at + (version < kPostgres15 ? 2 : 3)) != 0;
  if (GetAt<uint8_t>(data, unique_at) == 0 && !excludes) return;
  // A predicate is the last of the catalog's columns.
  const size_t stored = GetAt<uint16_t>(index.header, 18) & 0x07FFU;
  Key key{.exact = !excludes && stored > 0 && index.IsNull(stored - 1),
          .nulls_are_equal = version >= kPostgres15 && GetAt<uint8_t>(data, unique_at + 1) != 0};

  // Two arrays follow: the columns, and their collations.
  constexpr size_t kArrayHeaderBytes = 20;
  size_t at = version < kPostgres11 ? 20 : 24;
  const ByteView numbers = TakeVarlena(data, at, 'i');
  const ByteView collations = TakeVarlena(data, at, 'i');
  for (size_t i = 0; i < GetAt<uint16_t>(data, unique_at - 2) && !excludes; ++i) {
    const auto number = GetAt<int16_t>(numbers, kArrayHeaderBytes + i * 2);
    // Only a collation that a user has made can call different bytes equal.
    const bool comparable =
        number == kOidColumn ||
        (number > 0 && static_cast<size_t>(number) <= columns_.size() &&
         columns_[number - 1].comparable &&
         GetAt<uint32_t>(collations, kArrayHeaderBytes + i * 4) < kFirstUserOid);
    if (comparable) key.columns.push_back(number);
    key.exact &= comparable;
  }
  keys_.push_back(std::move(key));
}

std::optional<ByteView> UniqueKeys::ValueOf(const HeapRow& row,
                                            std::span<const ColumnShape> columns,
                                            size_t column) try {
  if (row.IsNull(column)) return std::nullopt;
  ByteView value;
  for (size_t i = 0, at = 0; i <= column && row.Stores(column); ++i) {
    if (row.IsNull(i)) continue;
    if (columns[i].bytes < 0) {
      value = TakeVarlena(row.columns, at, columns[i].alignment);
      continue;
    }
    at = AlignedFor(columns[i].alignment, at) + columns[i].bytes;
    if (at > row.columns.size()) return ByteView();
    value = row.columns.substr(at - columns[i].bytes, columns[i].bytes);
  }
  return value;
} catch (const Malformed&) {
  return ByteView();
}

std::optional<uint64_t> UniqueKeys::DigestOf(size_t key, const HeapRow& row) const {
  uint64_t digest = key;
  for (const int16_t number : keys_[key].columns) {
    const std::optional<ByteView> value =
        number == kOidColumn ? ByteView(reinterpret_cast<const char*>(&row.oid), sizeof row.oid)
                             : ValueOf(row, columns_, number - 1);
    if (!value && !keys_[key].nulls_are_equal) return std::nullopt;
    digest = (digest + 1) * 0x9E3779B97F4A7C15 + (value ? std::hash<ByteView>()(*value) : 0);
  }
  return digest;
}

}  // namespace clogfs
