// What the intent log and the catalog say, and how it is encoded. See docs/internals/format.md.

#pragma once

#include <array>
#include <variant>
#include <vector>

#include "clogengine/base/encoding.h"
#include "clogengine/pg/segment.h"
#include "clogengine/state/provenance.h"

namespace clogfs {

// A recorded segment's size, and the CRC of each of its pages.
struct SegmentSummary {
  uint32_t size = 0;
  std::array<uint32_t, kPagesPerSegment> crcs{};
  Provenance provenance;

  PageNumber Pages() const { return PagesIn(size); }
  // Whether `content` starts with the recorded bytes of the page.
  bool Matches(PageNumber page, ByteView content) const {
    const size_t length = PageLength(size, page);
    return content.size() >= length && Crc32c(content.substr(0, length)) == crcs.at(page);
  }
  // Whether all that is recorded of the page is zeros.
  bool IsBlank(PageNumber page) const;
};

// A segment's summary after a change, and the images of the pages that changed.
struct PagesRecord {
  SegmentId segment;
  SegmentSummary summary;
  PageNumber first_page = 0;
  std::vector<SharedBytes> images;
};

// The segment is no longer recorded.
struct ForgetRecord {
  SegmentId segment;
};

// Lineage holds while pg_control equals one of these.
struct ControlRecord {
  std::vector<Bytes> images;
};

// A barrier succeeded after every earlier record, and the daemon then stopped.
struct CleanStopRecord {};

using LogRecord = std::variant<PagesRecord, ForgetRecord, ControlRecord, CleanStopRecord>;

void Encode(const LogRecord& record, Bytes& out);
void Encode(const SegmentSummary& summary, Bytes& out);
void Encode(const ControlRecord& record, Bytes& out);

// These throw Malformed.
LogRecord DecodeLogRecord(ByteView payload);
SegmentSummary DecodeSummary(Decoder& input);
ControlRecord DecodeControlRecord(Decoder& input);
Slru DecodeSlru(Decoder& input);

}  // namespace clogfs
