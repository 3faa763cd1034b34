// What the last repair replaced. It is outside the trash, so it is never pruned. See
// docs/internals/format.md.

#pragma once

#include <functional>

#include "clogengine/audit/cluster/survey.h"

namespace clogfs {

// After a crash the name has its old content or the new, in full. Durable when this returns.
void ReplaceFile(Disk& disk, Directory& folder, const std::string& name, ByteView content,
                 mode_t mode,
                 const std::function<void(const std::string& its_name)>& before_it_shows = {});

struct UndoEntry {
  std::string name;
  SegmentId segment;
  uint32_t crc_after = 0;
  bool existed = false;
};

// The same for any other file, which a repair may also have removed.
struct UndoFile {
  std::string name;
  std::string path;  // From the data directory.
  std::optional<uint32_t> crc_after;
  bool existed = false;
};

// The two in the middle were interrupted, and may have left a transaction half there.
enum class RepairProgress { kNone, kRepairing, kUndoing, kFinished };

class UndoFolder {
 public:
  UndoFolder(std::shared_ptr<Directory> global, PostgresVersion version)
      : global_(std::move(global)), version_(version) {}

  // Relative to global/.
  std::string Path() const;
  bool Exists() const;
  RepairProgress Progress() const;
  std::vector<UndoEntry> Entries() const;
  // Empty if the segment was missing.
  std::optional<Bytes> Before(const UndoEntry& entry) const;

  // pg_control is the last.
  std::vector<UndoFile> Files() const;
  std::optional<Bytes> Before(const UndoFile& file) const;

  // The table pages that were changed, in batches that are numbered from 0.
  size_t PageBatches() const;
  Bytes PageBatch(size_t number) const;

  // As it was given when the repair finished.
  Bytes Misread() const;

  // Each of these is durable when it returns.
  void Make(Disk& disk) const;
  void Add(Disk& disk, SegmentId segment, const std::optional<Bytes>& before, ByteView after) const;
  void AddFile(Disk& disk, const std::string& path, const std::optional<Bytes>& before,
               const std::optional<Bytes>& after) const;
  void AddPageBatch(Disk& disk, ByteView batch) const;
  void Finish(Disk& disk, ByteView misread = {}) const;
  void BeginUndo(Disk& disk) const;
  // Durable with the next of those.
  void Drop(const UndoEntry& entry) const;
  void Reopen() const;

 private:
  std::string Inside(const std::string& name) const { return Path() + "/" + name; }

  const std::shared_ptr<Directory> global_;
  const PostgresVersion version_;
};

}  // namespace clogfs
