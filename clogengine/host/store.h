// The sorted key-value store beneath the catalog. Every call throws on failure.

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "iosched/bytes.h"

namespace clogfs {

// An empty value deletes its key.
using StoreBatch = std::map<Bytes, std::optional<Bytes>>;

class Store {
 public:
  virtual ~Store() = default;

  virtual std::optional<Bytes> Get(ByteView key) = 0;
  virtual void Scan(ByteView prefix, const std::function<void(ByteView, ByteView)>& visit) = 0;
  // The same for a damaged store: it skips what it cannot read, and then returns false.
  virtual bool Salvage(ByteView prefix, const std::function<void(ByteView, ByteView)>& visit) = 0;

  // Atomic, and durable when it returns.
  virtual void Write(const StoreBatch& batch) = 0;
  // While paused, the store creates and removes no files, and must not be written.
  virtual void SetPaused(bool paused) = 0;
};

enum class StoreAccess {
  kCreate,
  kReadWrite,
  kRead,
  kSalvage,  // For reading one that will not open. Rows may be missing or out of date.
};

// Opens the store in a folder, which is named relative to the data directory.
using StoreOpener = std::function<std::unique_ptr<Store>(const std::string& folder, StoreAccess)>;

StoreOpener RocksDbOpener(const std::string& data_directory);

}  // namespace clogfs
