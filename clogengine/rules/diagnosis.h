// Holds a native segment against the copy, and asks the healing rule about each page that differs.
// Nothing here changes anything.

#pragma once

#include <map>
#include <optional>

#include "clogengine/rules/healing_rule.h"
#include "clogengine/rules/witness.h"

namespace clogfs {

// A recorded segment, and the copy that records it.
struct Recorded {
  SecondCopy& copy;
  SegmentId segment;
  SegmentSummary summary;
};

// Empty if the segment is not recorded, or `copy` is null.
std::optional<Recorded> FindRecorded(SecondCopy* copy, SegmentId segment);

// The recorded pages that the native content lacks or has wrong.
PageSet DamagedPages(const SegmentSummary& summary, ByteView native);

// A recorded segment's native file.
struct NativeSegment {
  std::optional<Bytes> content;  // Empty if the file is missing. Zeros stand for unreadable pages.
  PageSet damaged;
  std::optional<FileStatus> status;  // Empty if it is missing, or changed while it was read.

  bool Sound() const { return content && damaged.none(); }
  bool Untouched(const SegmentSummary& summary) const {
    return status && StampOf(*status) == summary.provenance.stamp;
  }
};

struct Diagnosis {
  struct Page {
    Remedy remedy;
    SharedBytes image;  // What both sides should have. Null for no page, or if there is no telling.
    uint32_t found_bits = 0;  // How far into the segment a blend has taken the native page's word.
  };

  PageSet With(Remedy remedy) const;

  std::map<PageNumber, Page> pages;
};

struct ServerRun {
  // If it is known. Every entry from there on has been the server's own doing.
  std::optional<ControlFile> clean_start;
};

// `witness` is null under a running server. `in_flight` is for a worker that takes over.
Diagnosis Diagnose(const Recorded& recorded, const NativeSegment& native, const Witness* witness,
                   PageSet in_flight = {}, const std::optional<ServerRun>& run = std::nullopt);

}  // namespace clogfs
