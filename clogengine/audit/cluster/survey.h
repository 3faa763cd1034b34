// The facts that check, explain and repair go by: what the native files are like, and where they
// differ from the copy. Gathering them heals nothing and changes nothing.

#pragma once

#include <bitset>
#include <functional>
#include <span>

#include "clogengine/host/store.h"
#include "clogengine/pg/data_directory.h"
#include "clogengine/pg/page_content.h"
#include "clogengine/pg/slru_entry.h"

namespace clogfs {

class SecondCopy;
struct Witness;

struct FileFacts {
  mode_t mode = 0;  // 0 if it is missing.
  uid_t owner = 0;
  int error = 0;  // The errno of reading it.
};

struct FolderFacts {
  FileFacts file;
  std::vector<SegmentNumber> segments;  // Those that exist or are recorded, in order.
  std::vector<std::string> strays;      // The first few names that are not a segment's.
  uint64_t stray_count = 0;
};

struct SegmentFacts {
  FileFacts file;
  uint64_t size = 0;
  PageSet blank;            // Pages of nothing but zeros.
  bool ends_blank = false;  // Its last entries were never used.
  PageSet recorded;         // Empty unless lineage is certain.
  PageSet damaged;          // Recorded pages that the file lacks or has wrong.
  PageSet lost;             // Damaged pages whose copy is damaged too.
  PageSet unsettled;        // Damaged pages that a power cut would explain.
  PageSet impossible;       // Pages that no server can have written.
  PageSet sub_committed;    // Pages of pg_xact on which very many transactions are sub-committed.
  PageSet disputed;         // Damaged pages of which either side could be right.
  // Pages that were known to be damaged when the daemon went on. The server may have written on
  // them since, so they may look fine. They are not recorded.
  PageSet condemned;

  bool Exists() const { return file.mode != 0; }
  PageSet Unsound() const { return (damaged & ~unsettled) | impossible | condemned; }
  // The whole pages. A link is not followed, and gets the benefit of the doubt.
  PageSet Present() const {
    return FirstPages(S_ISLNK(file.mode) ? kPagesPerSegment : size / kPageBytes);
  }
};

class Survey {
 public:
  static constexpr size_t kMostSegmentsAtOnce = 256;

  virtual ~Survey() = default;

  // Why checksums cannot be compared. Empty if they can.
  virtual std::string WhyUnverified() = 0;
  virtual FolderFacts List(Slru slru) = 0;
  virtual std::vector<SegmentFacts> Inspect(Slru slru, std::span<const SegmentNumber> numbers) = 0;
  // Native bytes. Fewer than asked for if they cannot be read.
  virtual Bytes Read(SegmentId segment, uint64_t offset, size_t size) = 0;

  SegmentFacts InspectOne(SegmentId segment) {
    return Inspect(segment.slru, {&segment.number, 1}).at(0);
  }
};

// A data directory at one moment. pg_control is read first, so the files are no older than it says.
struct ClusterView {
  DataDirectory data;
  std::shared_ptr<Directory> folder;
  ControlFile control;
  bool server_runs = false;
  bool mounted = false;
  std::unique_ptr<Survey> survey;
  Bytes control_image;  // What `control` was parsed from.
  StoreOpener open_store;
};

// Past a daemon's mounts where that heals nothing. Empty if it is missing or cannot be read.
Bytes ReadSegment(const ClusterView& view, SegmentId segment, const SegmentFacts& facts);
// Where a multixact's members begin. 0 if its entry is absent.
WideEntry OffsetOf(const ClusterView& view, Entry multixact);
bool HasPageOf(const ClusterView& view, Slru slru, WideEntry entry);

// What the surveys share. `copy` is null unless lineage is certain.
FolderFacts FactsOfFolder(Slru slru, const FileStatus& status,
                          const std::vector<DirectoryEntry>& entries, const SecondCopy* copy);
// `read` returns the content of a regular file, and may throw.
SegmentFacts FactsOfSegment(SegmentId segment, const std::optional<FileStatus>& status,
                            const std::function<Bytes()>& read, SecondCopy* copy,
                            const Witness* witness = nullptr);
// Checksumming costs about as much as reading from the cache, so all cores share a batch.
std::vector<SegmentFacts> InspectEach(Slru slru, std::span<const SegmentNumber> numbers,
                                      const std::function<SegmentFacts(SegmentId)>& inspect);

}  // namespace clogfs
