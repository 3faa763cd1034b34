#include "clogengine/pg/wal/wal_archive.h"

#include "clogengine/pg/wal/wal_layout.h"

namespace clogfs {
namespace {

class WalFolder final : public WalArchive {
 public:
  WalFolder(Directory& parent, const std::string& path) {
    try {
      folder_ = parent.OpenDirectory(path + "/.");
    } catch (const std::system_error&) {
      return;
    }
  }

  std::shared_ptr<File> Open(const std::string& name) override {
    if (!folder_ || !folder_->Stat(name)) return nullptr;
    return folder_->Open(name, Access::kRead);
  }

  std::vector<std::string> SegmentNames() override {
    std::vector<std::string> names;
    for (const auto& entry :
         folder_ ? ListIfPossible(*folder_, ".") : std::vector<DirectoryEntry>()) {
      if (wal::IsSegmentName(entry.name.substr(0, 24))) names.push_back(entry.name);
    }
    return names;
  }

  bool IsThreadSafe() const override { return true; }

 private:
  std::unique_ptr<Directory> folder_;
};

}  // namespace

std::shared_ptr<WalArchive> OpenWalFolder(Directory& parent, const std::string& path) {
  return std::make_shared<WalFolder>(parent, path);
}

WalArchives OwnWal(Directory& data, PostgresVersion version) {
  if (version < kPostgres95) return {};
  return {OpenWalFolder(data, wal::Folder(version))};
}

}  // namespace clogfs
