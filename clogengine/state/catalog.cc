#include "clogengine/state/catalog.h"

#include <endian.h>

namespace clogfs {
namespace {

// The small rows sort together, so that mounting reads no pages.
constexpr ByteView kControlKey = "c";
constexpr ByteView kHeadKey = "h";
constexpr ByteView kSummaryPrefix = "i";
constexpr ByteView kPagePrefix = "p";

Bytes SegmentKey(ByteView prefix, SegmentId segment) {
  Bytes key(prefix);
  Put(key, segment.slru);
  if (segment.slru == Slru::kWideMembers) {
    Put<uint64_t>(key, htobe64(segment.number));
  } else {
    Put<uint32_t>(key, htobe32(segment.number));
  }
  return key;
}

Bytes PageKey(PageId page) {
  Bytes key = SegmentKey(kPagePrefix, page.segment);
  Put<uint8_t>(key, page.page);
  return key;
}

SegmentId DecodeSegmentKey(Decoder& name) {
  const Slru slru = DecodeSlru(name);
  if (slru == Slru::kWideMembers) return {slru, be64toh(name.Get<uint64_t>())};
  return {slru, be32toh(name.Get<uint32_t>())};
}

void AddSummary(SegmentIndex& index, ByteView key, ByteView value) {
  Decoder name(key.substr(kSummaryPrefix.size()));
  Decoder summary(value);
  index.emplace_hint(index.end(), DecodeSegmentKey(name), DecodeSummary(summary));
}

template <typename Value>
Bytes Encoded(const Value& value) {
  Bytes bytes;
  Encode(value, bytes);
  return bytes;
}

}  // namespace

void CatalogUpdate::Set(const Bytes& key, std::optional<Bytes> value) {
  constexpr uint64_t kRowOverhead = 128;
  const auto [row, is_new] = rows_.try_emplace(key);
  if (is_new) size_ += kRowOverhead;
  if (row->second) size_ -= row->second->size();
  if (value) size_ += value->size();
  row->second = std::move(value);
}

void CatalogUpdate::Add(const LogRecord& record) {
  if (const auto* pages = std::get_if<PagesRecord>(&record)) {
    Set(SegmentKey(kSummaryPrefix, pages->segment), Encoded(pages->summary));
    PageNumber page = pages->first_page;
    for (const SharedBytes& image : pages->images) {
      Set(PageKey({pages->segment, page++}), *image);
    }
  } else if (const auto* forget = std::get_if<ForgetRecord>(&record)) {
    Set(SegmentKey(kSummaryPrefix, forget->segment), std::nullopt);
    for (PageNumber page = 0; page < kPagesPerSegment; ++page) {
      Set(PageKey({forget->segment, page}), std::nullopt);
    }
  } else if (const auto* control = std::get_if<ControlRecord>(&record)) {
    Set(Bytes(kControlKey), Encoded(*control));
  }
}

CatalogHead Catalog::Head() const {
  const std::optional<Bytes> value = store_->Get(kHeadKey);
  if (!value) throw Malformed("the copy has no head");
  Decoder input(*value);
  return {input.Get<Epoch>(), input.Get<LogPosition>()};
}

ControlRecord Catalog::Control() const {
  const std::optional<Bytes> value = store_->Get(kControlKey);
  if (!value) return {};
  Decoder input(*value);
  return DecodeControlRecord(input);
}

SegmentIndex Catalog::Segments() const {
  SegmentIndex index;
  store_->Scan(kSummaryPrefix, std::bind_front(AddSummary, std::ref(index)));
  return index;
}

bool Catalog::SalvageSummaries(SegmentIndex& index) const {
  return store_->Salvage(kSummaryPrefix, std::bind_front(AddSummary, std::ref(index)));
}

SegmentIndex Catalog::SummariesFromPages() const {
  SegmentIndex rebuilt;
  store_->Salvage(kPagePrefix, [&](ByteView key, ByteView image) {
    Decoder name(key.substr(kPagePrefix.size()));
    SegmentSummary& summary = rebuilt[DecodeSegmentKey(name)];
    const auto page = name.Get<uint8_t>();
    if (summary.size != page * kPageBytes || image.size() > kPageBytes) return;
    summary.crcs.at(page) = Crc32c(image);
    summary.size += image.size();
    summary.provenance = Provenance::Unknown();
  });
  return rebuilt;
}

std::optional<Bytes> Catalog::Page(PageId page) const { return store_->Get(PageKey(page)); }

void Catalog::Apply(CatalogUpdate update, CatalogHead head) {
  Bytes value;
  Put(value, head.epoch);
  Put(value, head.applied);
  update.rows_[Bytes(kHeadKey)] = value;
  store_->Write(update.rows_);
}

}  // namespace clogfs
