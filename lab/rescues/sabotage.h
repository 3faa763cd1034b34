// Damages a cluster's SLRUs and takes evidence away, and puts all of it back.

#pragma once

#include <map>

#include "clogengine/audit/evidence/named_sources.h"
#include "lab/rescues/past.h"

namespace clogfs::lab::rescues {

using SlruFiles = std::map<SegmentId, Bytes>;

ClusterView ViewOfFolder(const Path& data);
SlruFiles ReadSlrus(const Path& data, PostgresVersion version);

class Sabotage {
 public:
  // `folder` is for what is taken away, and must not exist yet. With `whole_wal`, the sources that
  // are left have all of it.
  Sabotage(const Past& past, const Path& folder, bool whole_wal, Dice& dice);
  Sabotage(const Sabotage&) = delete;
  Sabotage& operator=(const Sabotage&) = delete;
  ~Sabotage();

  const SourceOptions& sources() const { return sources_; }
  const std::vector<SegmentId>& damaged() const { return damaged_; }
  const std::vector<std::string>& deeds() const { return deeds_; }
  // A flipped bit or an old file, with less than all the WAL.
  bool MayLeaveNoTrace() const;

 private:
  void DamageASegment();
  void DamageABackup(const Path& backup);
  void ThinOut(const Path& wal_folder);
  void SpoilAWalFile(const Path& wal_folder);
  // With no content, the file is only moved away.
  void Replace(const Path& file, const std::optional<Bytes>& content);
  Bytes Garbage(size_t size);

  const Past& past_;
  const PostgresVersion version_;
  const Path folder_;
  const bool whole_wal_;
  Dice& dice_;
  SourceOptions sources_;
  std::vector<SegmentId> damaged_;
  std::vector<std::string> deeds_;
  std::map<Path, Path> moved_;  // Where each original is.
};

}  // namespace clogfs::lab::rescues
