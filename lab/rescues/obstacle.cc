#include "lab/rescues/obstacle.h"

namespace clogfs::lab::rescues {
namespace {

// Nothing here outlives a power cut, so it need not sync at all.
class GivingOutDisk final : public Disk {
 public:
  explicit GivingOutDisk(uint64_t syncs) : left_(syncs) {}

  std::vector<std::error_code> Sync(std::span<const SyncTarget> targets) override {
    if (left_ == 0) return {targets.size(), std::make_error_code(std::errc::io_error)};
    --left_;
    return std::vector<std::error_code>(targets.size());
  }
  std::string_view Method() const override { return "none"; }

 private:
  uint64_t left_;
};

}  // namespace

Obstacle::Obstacle(const Past& past, Path aside, Dice& dice)
    : kind_(dice.Percent(50) ? Kind::kNone : static_cast<Kind>(dice.Between(1, 5))),
      aside_(std::move(aside)),
      luck_(dice.Any()) {
  const std::string& name = past.table_files.at(dice.Between(0, past.table_files.size() - 1));
  const Path table = past.cluster->data() / name;
  // The same XIDs had other outcomes in a cluster that went its own way.
  Path origin = past.truth / name;
  for (const Path& impostor : past.impostors) {
    if (exists(impostor / name)) origin = impostor / name;
  }
  if (kind_ == Kind::kOrphanFile) {
    copy_file(origin, file_ = Path(table).replace_filename("999999"));
    GiveToClusterUser(file_);
  } else if (HidesRows() && (!exists(table) || file_size(table) == 0)) {
    kind_ = Kind::kNone;
  } else if (HidesRows()) {
    Bytes content = ReadFile(file_ = table);
    rename(table, aside_);
    if (kind_ == Kind::kAbsentTable) return;
    const bool is_garbled = dice.Percent(70);
    for (char& byte : std::span(content).subspan(luck_ % (content.size() / kPageBytes) * kPageBytes,
                                                 is_garbled ? kPageBytes : 0)) {
      byte = static_cast<char>(dice.Any());
    }
    AppendToFile(table, content);
    GiveToClusterUser(table);
    if (!is_garbled) permissions(table, std::filesystem::perms::none);
  }
}

std::string_view Obstacle::Name() const {
  return std::array{"none",           "an absent table",  "an unreadable table",
                    "an orphan file", "a failing source", "an interruption"}
      .at(static_cast<size_t>(kind_));
}

SourceOptions Obstacle::Spoilt(SourceOptions sources) const {
  if (kind_ != Kind::kFailingSource) return sources;
  sources.restore_command = std::array{"cp /nowhere/%f %p", "kill -KILL $$; : %f %p",
                                       "no-such-program %f %p", "true %f %p"}
                                .at(luck_ % 4);
  return sources;
}

std::unique_ptr<Disk> Obstacle::MakeDisk() const {
  return std::make_unique<GivingOutDisk>(kind_ == Kind::kInterruption ? luck_ % 16 : UINT64_MAX);
}

void Obstacle::Remove() {
  std::error_code ignored;
  if (HidesRows()) rename(aside_, file_, ignored);
  if (kind_ == Kind::kOrphanFile) remove(file_, ignored);
  kind_ = Kind::kNone;
}

}  // namespace clogfs::lab::rescues
