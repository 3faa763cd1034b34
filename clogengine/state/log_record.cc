#include "clogengine/state/log_record.h"

#include "clogengine/pg/control_file.h"

namespace clogfs {
namespace {

enum class RecordType : uint8_t { kPages = 1, kForget = 2, kControl = 3, kCleanStop = 4 };

void PutSegment(Bytes& out, SegmentId segment) {
  Put(out, segment.slru);
  if (segment.slru == Slru::kWideMembers) return Put(out, segment.number);
  Put<uint32_t>(out, segment.number);
}

SegmentId DecodeSegment(Decoder& input) {
  const Slru slru = DecodeSlru(input);
  return {slru, slru == Slru::kWideMembers ? input.Get<uint64_t>() : input.Get<uint32_t>()};
}

void EncodeChecksums(const SegmentSummary& summary, Bytes& out) {
  Put(out, summary.size);
  for (PageNumber page = 0; page < summary.Pages(); ++page) Put(out, summary.crcs.at(page));
}

SegmentSummary DecodeChecksums(Decoder& input) {
  SegmentSummary summary{input.Get<uint32_t>()};
  if (summary.size > kSegmentBytes) throw Malformed("a segment is too long");
  for (PageNumber page = 0; page < summary.Pages(); ++page) {
    summary.crcs.at(page) = input.Get<uint32_t>();
  }
  return summary;
}

// It comes last, where a release that does not know it never looks.
void EncodeProvenance(const Provenance& provenance, Bytes& out) {
  Put(out, provenance.found_bits);
  Put<uint32_t>(out, provenance.found_blank.to_ulong());
  Put<uint32_t>(out, provenance.condemned.to_ulong());
  Put(out, provenance.stamp);
  const LateXids* late = provenance.late.get();
  Put<uint32_t>(out, late != nullptr ? late->masks.size() : 0);
  if (late == nullptr || late->masks.empty()) return;
  Put(out, late->checkpoint);
  size_t at = out.size();
  out.resize(at + late->masks.size() * (sizeof(Xid) + sizeof(LateXids::Mask)));
  for (const auto& [first, mask] : late->masks) {
    std::memcpy(&out[at], &first, sizeof first);
    std::memcpy(&out[at + sizeof first], &mask, sizeof mask);
    at += sizeof first + sizeof mask;
  }
}

Provenance DecodeProvenance(Decoder& input) {
  if (input.Done()) return Provenance::Unknown();
  Provenance provenance{input.Get<uint32_t>(), input.Get<uint32_t>(), input.Get<uint32_t>(),
                        input.Get<FileStamp>()};
  const auto masks = input.Get<uint32_t>();
  if (masks == 0) return provenance;
  LateXids late{input.Get<WalLocation>()};
  for (uint32_t i = 0; i < masks; ++i) {
    const auto first = input.Get<Xid>();
    late.Add(first, input.Get<LateXids::Mask>());
  }
  provenance.late = std::make_shared<const LateXids>(std::move(late));
  return provenance;
}

PagesRecord DecodePages(Decoder& input) {
  PagesRecord record{DecodeSegment(input), DecodeChecksums(input), input.Get<uint8_t>(), {}};
  const PageNumber end = record.first_page + input.Get<uint8_t>();
  for (PageNumber page = record.first_page; page < end; ++page) {
    if (page >= record.summary.Pages()) throw Malformed("a page lies outside its segment");
    record.images.push_back(Share(Bytes(input.Take(PageLength(record.summary.size, page)))));
  }
  record.summary.provenance = DecodeProvenance(input);
  return record;
}

}  // namespace

bool SegmentSummary::IsBlank(PageNumber page) const {
  static const Bytes kZeros(kPageBytes, '\0');
  static const uint32_t kWholePage = Crc32c(kZeros);
  return PageLength(size, page) == kPageBytes ? crcs.at(page) == kWholePage : Matches(page, kZeros);
}

void Encode(const SegmentSummary& summary, Bytes& out) {
  EncodeChecksums(summary, out);
  EncodeProvenance(summary.provenance, out);
}

void Encode(const ControlRecord& record, Bytes& out) {
  Put<uint8_t>(out, record.images.size());
  for (const Bytes& image : record.images) {
    // All but some 300 bytes of pg_control are trailing zeros.
    const size_t stored = image.find_last_not_of('\0') + 1;
    Put<uint16_t>(out, image.size());
    Put<uint16_t>(out, stored);
    out.append(image, 0, stored);
  }
}

void Encode(const LogRecord& record, Bytes& out) {
  if (const auto* pages = std::get_if<PagesRecord>(&record)) {
    out.reserve(out.size() + 256 + pages->images.size() * kPageBytes);
    Put(out, RecordType::kPages);
    PutSegment(out, pages->segment);
    EncodeChecksums(pages->summary, out);
    Put<uint8_t>(out, pages->first_page);
    Put<uint8_t>(out, pages->images.size());
    for (const SharedBytes& image : pages->images) out += *image;
    EncodeProvenance(pages->summary.provenance, out);
  } else if (const auto* forget = std::get_if<ForgetRecord>(&record)) {
    Put(out, RecordType::kForget);
    PutSegment(out, forget->segment);
  } else if (const auto* control = std::get_if<ControlRecord>(&record)) {
    Put(out, RecordType::kControl);
    Encode(*control, out);
  } else {
    Put(out, RecordType::kCleanStop);
  }
}

Slru DecodeSlru(Decoder& input) {
  const auto slru = input.Get<Slru>();
  if (slru > Slru::kWideMembers) throw Malformed("unknown SLRU");
  return slru;
}

SegmentSummary DecodeSummary(Decoder& input) {
  SegmentSummary summary = DecodeChecksums(input);
  summary.provenance = DecodeProvenance(input);
  return summary;
}

ControlRecord DecodeControlRecord(Decoder& input) {
  ControlRecord record;
  record.images.resize(input.Get<uint8_t>());
  for (Bytes& image : record.images) {
    const auto size = input.Get<uint16_t>();
    image = input.Take(input.Get<uint16_t>());
    if (size < image.size() || size > kControlFileBytes) throw Malformed("bad pg_control image");
    image.resize(size);
  }
  return record;
}

LogRecord DecodeLogRecord(ByteView payload) {
  Decoder input(payload);
  switch (input.Get<RecordType>()) {
    case RecordType::kPages:
      return DecodePages(input);
    case RecordType::kForget:
      return ForgetRecord{DecodeSegment(input)};
    case RecordType::kControl:
      return DecodeControlRecord(input);
    case RecordType::kCleanStop:
      return CleanStopRecord{};
  }
  throw Malformed("unknown record type");
}

}  // namespace clogfs
