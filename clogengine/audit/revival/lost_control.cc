#include "clogengine/audit/revival/lost_control.h"

#include <fmt/format.h>

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/audit/cluster/native_survey.h"
#include "clogengine/audit/evidence/census.h"
#include "clogengine/base/encoding.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/recent_wal.h"
#include "clogengine/pg/wal/wal_layout.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

// The system ID and the sizes, from the newest segment that is what its name says.
std::optional<ControlFile> IdentityOf(WalArchive& archive) {
  std::vector<std::string> names = archive.SegmentNames();
  std::ranges::sort(names, std::greater());
  for (const std::string& name : names) {
    const std::shared_ptr<File> file = archive.Open(name);
    const Bytes header = file ? file->Read(0, wal::kLongHeaderBytes) : Bytes();
    if (header.size() < wal::kLongHeaderBytes) continue;
    const ControlFile identity{.system_id = GetAt<uint64_t>(header, wal::kSystemIdAt),
                               .timeline = LeadingNumber<uint32_t>(name.substr(0, 8), 16),
                               .wal_page_bytes = GetAt<uint32_t>(header, wal::kPageBytesAt),
                               .wal_segment_bytes = GetAt<uint32_t>(header, wal::kSegmentBytesAt)};
    if (identity.system_id != 0 && GetAt<uint64_t>(header, wal::kPageAddressAt) ==
                                       wal::StartOf(name.substr(0, 24), identity.wal_segment_bytes))
      return identity;
  }
  return std::nullopt;
}

struct Checkpoint {
  ControlFile fields;
  Bytes image;
};

// The last stretch of the WAL that has no break, and the checkpoints that can be replayed from
// there.
struct LastStretch {
  LastStretch(const WalArchives& archives, const ControlFile& identity, PostgresVersion version) {
    WalReader reader(archives, identity, identity.timeline);
    const WalLocation newest = reader.OutermostSegment(true).value_or(0);
    for (WalLocation from = reader.OutermostSegment(false).value_or(1); from <= newest;
         from = (std::max(from, reader.position()) / reader.segment_bytes() + 1) *
                reader.segment_bytes()) {
      reader.Seek(from);
      WalLocation first = 0;
      while (const std::optional<WalRecord> record = reader.Next()) {
        if (first == 0) checkpoints.clear();
        first = first == 0 ? record->start : first;
        last_record = record->start;
        end = record->end;
        const std::optional<ControlFile> fields = DecodeCheckpoint(*record, version);
        if (fields && fields->redo >= first)
          checkpoints.push_back({*fields, CheckpointImageIn(*record)});
      }
    }
  }

  std::vector<Checkpoint> checkpoints;
  WalLocation last_record = 0;
  WalLocation end = 0;
};

// On a standby the pages lag the last checkpoint. One that has lost its signal file still names
// its primary.
bool IsSurelyAPrimary(Directory& data) {
  const auto names_a_primary = [&](const char* file) {
    const Bytes text = "\n" + ReadIfPossible(data, file, 0, kMiB);
    return text.find("\nprimary_conninfo") != Bytes::npos;
  };
  return !AsksForArchiveRecovery(data) && !data.Stat("backup_label") &&
         !names_a_primary("postgresql.auto.conf") && !names_a_primary("postgresql.conf");
}

// Empty if there is none of this cluster.
Bytes RecordedImage(const ClusterView& view, const std::optional<ControlFile>& identity) {
  const std::shared_ptr<SecondCopy> copy = OpenStoredCopy(view).copy;
  const std::vector<Bytes> images = copy ? copy->Control().images : std::vector<Bytes>();
  const auto control =
      images.empty() ? std::nullopt : ParseControlFile(images.back(), view.data.version);
  return control && (!identity || identity->system_id == control->system_id) ? images.back() : "";
}

}  // namespace

bool HasLostControlFile(const DataDirectory& data, const ServerPrograms& programs) try {
  const Bytes image = ReadIfPresent(*OpenLinuxDirectory(data.path), kControlFilePath).value_or("");
  return !ParseControlFile(image, data.version) && (IsBlank(image) || !programs.Verifies(image));
} catch (const std::runtime_error&) {
  return false;
}

ClusterView ViewWithControl(const ClusterView& view, const Bytes& image) {
  return ViewNativeFiles(view.data, view.folder, view.open_store, false, image);
}

RemadeControl RemakeControl(const ClusterView& view, const std::vector<std::string>& source_paths,
                            const ServerPrograms& programs, const Budget& budget) {
  const PostgresVersion version = view.data.version;
  WalArchives archives = OwnWal(*view.folder, version);
  std::optional<ControlFile> identity =
      archives.empty() ? std::nullopt : IdentityOf(*archives.front());
  const Bytes recorded = RecordedImage(view, identity);
  std::optional<LastStretch> wal;
  if (identity) wal.emplace(archives, *identity, version);
  if (!archives.empty() && recorded.empty() && (!wal || wal->checkpoints.empty())) {
    for (const std::string& path : source_paths) {
      const bool is_a_cluster = std::filesystem::exists(path + "/PG_VERSION");
      archives.push_back(
          OpenWalFolder(*OpenLinuxDirectory(path), is_a_cluster ? wal::Folder(version) : "."));
      if (!identity) identity = IdentityOf(*archives.back());
    }
    if (identity) wal.emplace(archives, *identity, version);
  }
  const bool has_checkpoint = wal && !wal->checkpoints.empty();
  const bool is_primary = IsSurelyAPrimary(*view.folder);
  if (!recorded.empty()) {
    const ControlFile copy = ParseControlFile(recorded, version).value();
    const bool is_confirmed = has_checkpoint && is_primary &&
                              IsCheckpointOf(wal->checkpoints.back().fields, copy) &&
                              (!copy.IsShutDown() || wal->last_record == copy.checkpoint);
    if (is_confirmed || !has_checkpoint) return {recorded, "clogfs's copy"};
  }

  Bytes image = !recorded.empty()
                    ? recorded
                    : programs.GuessControl(identity ? identity->wal_segment_bytes : 0);
  const Census census = TakeCensus(ViewWithControl(view, image), budget);
  const auto change = [&](const std::function<void(ControlFile&)>& how) {
    ControlFile fields = ParseControlFile(image, version).value();
    how(fields);
    image = WithFields(image, version, fields);
  };
  change([&](ControlFile& fields) {
    fields.system_id = identity ? identity->system_id : fields.system_id;
    fields.has_data_checksums = census.has_checksums;
    fields.state = ClusterState::kInProduction;
  });
  if (!has_checkpoint) return {image};

  const WalLocation labelled = FindBounds(ViewWithControl(view, image)).start.checkpoint;
  const auto of_the_label = std::ranges::find_if(wal->checkpoints, [&](const Checkpoint& one) {
    return view.folder->Stat("backup_label") && one.fields.checkpoint == labelled;
  });
  const Checkpoint& chosen = is_primary                               ? wal->checkpoints.back()
                             : of_the_label != wal->checkpoints.end() ? *of_the_label
                                                                      : wal->checkpoints.front();
  image = WithCheckpoint(image, version, chosen.image, recorded.empty());
  change([&](ControlFile& fields) {
    const bool stopped_there =
        is_primary && chosen.fields.IsShutDown() && wal->last_record == chosen.fields.checkpoint;
    const bool recovers = AsksForArchiveRecovery(*view.folder);
    fields.checkpoint = chosen.fields.checkpoint;
    fields.state = stopped_there ? ClusterState::kShutDown
                   : recovers    ? ClusterState::kInArchiveRecovery
                                 : ClusterState::kInProduction;
    fields.min_recovery_point = recovers ? std::max(census.highest_lsn, fields.checkpoint) : 0;
    fields.min_recovery_timeline = recovers ? WalReader(archives, *identity, identity->timeline)
                                                  .TimelineAt(fields.min_recovery_point - 1)
                                            : 0;
    fields.tracks_commit_ts = fields.oldest_commit_ts_xid != 0;
  });
  return {image, "the checkpoint at " + wal::LocationText(chosen.fields.checkpoint)};
}

}  // namespace clogfs
