#include "lab/rescues/sabotage.h"

#include <fmt/core.h>

#include "clogengine/audit/cluster/native_survey.h"
#include "clogengine/pg/wal/wal_layout.h"
#include "iosched/linux_disk.h"

namespace clogfs::lab::rescues {
namespace {

ControlFile ControlIn(const Path& data, PostgresVersion version) {
  return ParseControlFile(ReadFile(data / kControlFilePath), version).value();
}

// Oldest first.
std::vector<Path> WalFilesIn(const Path& folder) {
  std::vector<Path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (wal::IsSegmentName(entry.path().filename())) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

ClusterView ViewOfFolder(const Path& data) {
  return ViewNativeFiles(FindDataDirectory(data), OpenLinuxDirectory(data), RocksDbOpener(data),
                         false);
}

SlruFiles ReadSlrus(const Path& data, PostgresVersion version) {
  SlruFiles files;
  for (const Slru slru : SlrusOf(version)) {
    for (const auto& entry : std::filesystem::directory_iterator(data / SlruPath(slru, version))) {
      const std::optional<SegmentId> segment =
          ParseSegmentName(slru, entry.path().filename().native());
      if (segment) files[*segment] = ReadFile(entry.path());
    }
  }
  return files;
}

Sabotage::Sabotage(const Past& past, const Path& folder, bool whole_wal, Dice& dice)
    : past_(past),
      version_(past.cluster->postgres().version),
      folder_(folder),
      whole_wal_(whole_wal),
      dice_(dice) {
  create_directory(folder_);
  for (uint64_t count = dice.Between(1, 4); count > 0; --count) DamageASegment();

  const Path own = past.cluster->WalFolder();
  if (dice.Percent(70)) ThinOut(own);
  if (!whole_wal && dice.Percent(25)) SpoilAWalFile(own);
  for (const std::vector<Path>* others : {&past.impostors, &past.backups}) {
    for (const Path& other : *others) {
      if (dice.Percent(50)) continue;
      sources_.paths.push_back(other);
      if (dice.Percent(50)) ThinOut(other / wal::Folder(version_));
      if (dice.Percent(15)) DamageABackup(other);
    }
  }
  if (!whole_wal && dice.Percent(50)) return;
  if (!whole_wal) dice.Percent(50) ? ThinOut(past.archive) : SpoilAWalFile(past.archive);
  if (dice.Percent(30)) {
    sources_.restore_command = fmt::format("ln -s '{}/%f' %p", past.archive.native());
  } else if (!WalFilesIn(past.archive).empty()) {
    sources_.paths.push_back(past.archive);
  }
}

Sabotage::~Sabotage() {
  std::error_code ignored;
  for (const auto& [file, original] : moved_) rename(original, file, ignored);
  remove_all(folder_, ignored);
}

bool Sabotage::MayLeaveNoTrace() const {
  return !whole_wal_ && std::ranges::any_of(deeds_, [](const std::string& deed) {
    return (deed.starts_with("flipped") || deed.starts_with("stale")) &&
           deed.find("commit_ts") == std::string::npos;
  });
}

void Sabotage::DamageASegment() {
  const Path& data = past_.cluster->data();
  const ControlFile control = ControlIn(data, version_);
  const std::vector<Slru> slrus = SlrusOf(version_);
  const Slru slru = slrus[dice_.Percent(40) ? 0 : dice_.Between(0, slrus.size() - 1)];
  std::vector<std::pair<SegmentId, Bytes>> files;
  for (auto& file : ReadSlrus(data, version_)) {
    // A file of another turn may linger, and so may one that recovery has yet to reach.
    const uint64_t age = Steps(slru, EntriesOf(file.first).first, NextEntry(control, slru));
    if (file.first.slru == slru && age - 1 < 1U << 22 && file.second.size() >= kPageBytes)
      files.emplace_back(file);
  }
  if (files.empty()) return;
  auto& [segment, content] = files[dice_.Between(0, files.size() - 1)];
  if (std::ranges::count(damaged_, segment) > 0) return;
  const std::string name = PathOf(segment, version_);
  // Where the counter was moved, a file begins with pages that were never written.
  const size_t first_used = std::min(content.find_first_not_of('\0'), content.size() - 1);
  const size_t spot = dice_.Between(
      first_used, std::max(first_used, content.find_last_not_of('\0') % content.size()));
  const size_t page_at = spot / kPageBytes * kPageBytes;
  const Path old = past_.backups.empty()
                       ? Path()
                       : past_.backups[dice_.Between(0, past_.backups.size() - 1)] / name;
  std::string deed = "missing";
  switch (dice_.Between(0, 6)) {
    case 0:
      deed = "short";
      content.resize(dice_.Percent(50) ? page_at : spot);
      break;
    case 1:
      deed = "blank";
      dice_.Percent(50) ? content.assign(kSegmentBytes, '\0')
                        : content.replace(page_at, kPageBytes, kPageBytes, '\0');
      break;
    case 2:
      deed = "impossible";
      content.replace(page_at, kPageBytes, Garbage(kPageBytes));
      break;
    case 3:
      deed = "flipped";
      content[spot] = static_cast<char>(content[spot] ^ 1 << dice_.Between(0, 7));
      break;
    case 4:
      deed = "made up";
      content.assign(kSegmentBytes, '\x55');
      break;
    case 5:
      if (!exists(old)) break;
      deed = "stale";
      content = ReadFile(old);
      break;
    default:
      break;
  }
  Replace(data / name, deed == "missing" ? std::nullopt : std::optional(content));
  damaged_.push_back(segment);
  deeds_.push_back(deed + ": " + name);
}

void Sabotage::DamageABackup(const Path& backup) {
  for (const auto& [segment, content] : ReadSlrus(backup, version_)) {
    if (segment.slru != Slru::kXact) continue;
    Replace(backup / PathOf(segment, version_),
            dice_.Percent(50) ? Garbage(content.size()) : Bytes(content.size(), '\0'));
  }
  deeds_.push_back("damaged backup: " + backup.native());
}

// Keeps what recovery needs, as a checkpoint does.
void Sabotage::ThinOut(const Path& wal_folder) {
  const ControlFile control = ControlIn(past_.cluster->data(), version_);
  const WalLocation from = dice_.Percent(50) ? control.redo : dice_.Between(0, control.redo);
  for (const Path& file : WalFilesIn(wal_folder)) {
    const WalLocation end =
        wal::StartOf(file.filename(), control.wal_segment_bytes) + control.wal_segment_bytes;
    const bool is_archived =
        wal_folder != past_.cluster->WalFolder() || exists(past_.archive / file.filename());
    if (end <= from && is_archived) Replace(file, std::nullopt);
  }
  deeds_.push_back("less WAL: " + wal_folder.native());
}

void Sabotage::SpoilAWalFile(const Path& wal_folder) {
  const std::vector<Path> files = WalFilesIn(wal_folder);
  if (files.empty()) return;
  const Path& file = files[dice_.Between(0, files.size() - 1)];
  // Recovery would stop there too, and so end in other outcomes than the truth has.
  const ControlFile control = ControlIn(past_.cluster->data(), version_);
  if (past_.crashed &&
      wal::StartOf(file.filename(), control.wal_segment_bytes) + control.wal_segment_bytes >
          control.redo) {
    return;
  }
  std::optional<Bytes> content = ReadFile(file);
  const size_t spot = dice_.Between(0, content->find_last_not_of('\0') % content->size());
  const uint64_t how = dice_.Between(0, 2);
  if (how == 0) content->replace(spot / 512 * 512, 512, Garbage(512));
  if (how == 1) content->resize(spot);
  Replace(file, how == 2 ? std::nullopt : content);
  deeds_.push_back("spoilt WAL: " + file.native());
}

void Sabotage::Replace(const Path& file, const std::optional<Bytes>& content) {
  const Path original = folder_ / std::to_string(moved_.size());
  moved_.emplace(file, original).second ? rename(file, original) : static_cast<void>(remove(file));
  if (!content) return;
  AppendToFile(file, *content);
  GiveToClusterUser(file);
}

Bytes Sabotage::Garbage(size_t size) {
  Bytes garbage(size, '\0');
  for (char& byte : garbage) byte = static_cast<char>(dice_.Any());
  return garbage;
}

}  // namespace clogfs::lab::rescues
