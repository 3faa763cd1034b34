// What clogfs reads of its own state: records, the intent log as a whole, and the catalog's rows.

#include "tests/fuzz/targets.h"
#include "tests/sim/cluster.h"

namespace clogfs::fuzz {
namespace {

constexpr Epoch kEpoch = 3;
constexpr size_t kHeaderBytes = 24;

template <typename Value>
Bytes EncodingOf(const Value& value) {
  Bytes bytes;
  Encode(value, bytes);
  return bytes;
}

// The pages of `content` from `first` on.
PagesRecord RecordOf(SegmentId segment, const Bytes& content, PageNumber first) {
  PagesRecord record{segment, {static_cast<uint32_t>(content.size())}, first};
  for (PageNumber page = 0; page < record.summary.Pages(); ++page) {
    record.summary.crcs.at(page) = Crc32c(PageOf(content, page));
    if (page >= first) record.images.push_back(Share(Bytes(PageOf(content, page))));
  }
  return record;
}

// Most pages are short ones, so that a mutation is likely to hit something that is parsed.
std::vector<LogRecord> SampleRecords() {
  return {RecordOf({Slru::kXact, 0}, "UUUV", 0),
          RecordOf({Slru::kMembers, 0x14078}, Bytes(kSegmentBytes - kPageBytes + 5, 'm'), 31),
          ControlRecord{{Bytes("old\0\0", 5), "new", ""}},
          CleanStopRecord{},
          ForgetRecord{{Slru::kXact, 0}},
          RecordOf({Slru::kOffsets, 2}, "", 0)};
}

std::vector<Bytes> RecordSeeds() {
  std::vector<Bytes> seeds = {
      EncodingOf<LogRecord>(RecordOf({Slru::kCommitTs, 1}, Bytes(kPageBytes + 1, 't'), 0))};
  for (const LogRecord& record : SampleRecords()) seeds.push_back(EncodingOf(record));
  return seeds;
}

bool DecodeRecord(ByteView payload) {
  LogRecord record;
  try {
    record = DecodeLogRecord(payload);
  } catch (const Malformed&) {
    return false;
  }
  const Bytes encoded = EncodingOf(record);
  Require(EncodingOf(DecodeLogRecord(encoded)) == encoded, "a record survives being encoded");
  // An image of pg_control may have its trailing zeros stored, and provenance may be left out.
  auto* pages = std::get_if<PagesRecord>(&record);
  size_t with_one_encoding = encoded.size();
  if (pages != nullptr) {
    with_one_encoding -=
        EncodingOf(SegmentSummary{.provenance = pages->summary.provenance}).size() - 4;
  }
  Require(std::holds_alternative<ControlRecord>(record) ||
              payload.starts_with(encoded.substr(0, with_one_encoding)),
          "a record is encoded as it was read");
  if (pages != nullptr) {
    Require(pages->summary.size <= kSegmentBytes, "a segment has at most 32 pages");
    Require(
        pages->images.empty() || pages->first_page + pages->images.size() <= pages->summary.Pages(),
        "pages lie within their segment");
  }
  return true;
}

// A log and a catalog, on a simulated disk.
class State {
 public:
  explicit State(ByteView log = {}) {
    const std::unique_ptr<Directory> root = disk_.OpenDirectory(".");
    root->Create("log", 0600)->Write(0, log);
    disk_.Stores()("catalog", StoreAccess::kCreate);
  }

  std::unique_ptr<File> Log() { return disk_.OpenFile("log"); }
  std::unique_ptr<Store> Rows() { return disk_.Stores()("catalog", StoreAccess::kReadWrite); }

 private:
  sim::SimDisk disk_{sim::DiskImage(), 0};
};

// An input is a byte that says whether to seal the records, the head's position (4), and the file.
std::vector<Bytes> LogSeeds() {
  constexpr uint32_t kCapacity = 512;
  std::vector<Bytes> seeds;
  // From the start of the file, and wrapping round its end within a header and within a payload.
  for (const uint32_t start : {0U, 3 * kCapacity - 10, kCapacity - 30}) {
    State state(Bytes(kCapacity, '\0'));
    IntentLog log(state.Log(), kEpoch, start);
    for (const LogRecord& record : SampleRecords()) log.Append(record);
    for (const char seal : {'\0', '\1'}) {
      Bytes seed(1, seal);
      Put(seed, start);
      seeds.push_back(seed + ReadWhole(*state.Log()));
    }
  }
  return seeds;
}

// Gives each record the CRC, epoch and position that make it valid, up to one of length 0.
void SealRecords(Bytes& ring, LogPosition start) {
  const Bytes twice = ring + ring;
  const auto at = [&](LogPosition position) { return position % ring.size(); };
  for (LogPosition position = start; position + kHeaderBytes <= start + ring.size();) {
    const auto length = GetAt<uint32_t>(twice, at(position + 4));
    const LogPosition end = position + kHeaderBytes + length;
    if (length == 0 || end > start + ring.size()) return;
    Bytes fields;
    Put(fields, length);
    Put(fields, kEpoch);
    Put(fields, position);
    Bytes header;
    Put(header, Crc32c(twice.substr(at(position + kHeaderBytes), length) + fields));
    for (const char byte : header + fields) ring[at(position++)] = byte;
    position = end;
  }
}

// All that a copy records, with each page that matches its checksum.
Bytes ContentOf(SecondCopy& copy) {
  Bytes content = EncodingOf(copy.Control());
  for (const SegmentId segment : copy.Segments()) {
    const SegmentSummary summary = copy.Summary(segment).value();
    content += EncodingOf<LogRecord>(PagesRecord{segment, summary});
    for (PageNumber page = 0; page < summary.Pages(); ++page) {
      const SharedBytes image = copy.GoodPage({segment, page}, summary);
      if (!image || !summary.Matches(page, *image)) continue;
      content += image->substr(0, PageLength(summary.size, page));
    }
  }
  return content;
}

bool ReplayLog(ByteView input) {
  if (input.size() < 5) return false;
  const LogPosition start = GetAt<uint32_t>(input, 1);
  Bytes ring(input.substr(5));
  if (input[0] % 2 != 0) SealRecords(ring, start);
  State state(ring);
  Catalog(state.Rows()).Apply({}, {kEpoch, start});
  std::optional<SecondCopy> replayed;
  try {
    replayed.emplace(state.Rows(), state.Log(), kMiB);
  } catch (const Malformed&) {
    return false;
  }
  const Bytes content = ContentOf(*replayed);
  replayed->StartEpoch();
  SecondCopy reopened(state.Rows(), state.Log(), kMiB);
  if (reopened.replayed_end() == replayed->replayed_end()) {
    Require(ContentOf(reopened) == content, "the catalog ends up with what the log said");
  }
  return replayed->replayed_end() > start;
}

// An input is rows, each the length of its key (1), the key, the length of its value (1) and that.
std::vector<Bytes> CatalogSeeds() {
  State state;
  std::vector<Bytes> seeds;
  for (const LogRecord& record : SampleRecords()) {
    CatalogUpdate update;
    update.Add(record);
    Catalog(state.Rows()).Apply(update, {kEpoch, seeds.size()});
    Bytes& seed = seeds.emplace_back();
    state.Rows()->Scan("", [&](ByteView key, ByteView value) {
      for (const ByteView part : {key, value}) {
        Put<uint8_t>(seed, part.size());
        seed += part;
      }
    });
  }
  return seeds;
}

bool ReadCatalog(ByteView input) {
  State state;
  Catalog catalog(state.Rows());
  ControlRecord control;
  SegmentIndex segments;
  try {
    StoreBatch rows;
    for (Decoder rest(input); !rest.Done();) {
      const Bytes key(rest.Take(rest.Get<uint8_t>()));
      rows[key] = rest.Take(rest.Get<uint8_t>());
    }
    state.Rows()->Write(rows);
    catalog.Head();
    control = catalog.Control();
    segments = catalog.Segments();
  } catch (const Malformed&) {
    return false;
  }

  State second;
  CatalogUpdate update;
  update.Add(control);
  for (const auto& [segment, summary] : segments) update.Add(PagesRecord{segment, summary});
  Catalog(second.Rows()).Apply(update, catalog.Head());
  const Catalog rewritten(second.Rows());
  Require(rewritten.Control().images == control.images, "images survive being written again");
  const SegmentIndex again = rewritten.Segments();
  Require(again.size() == segments.size(), "segments survive being written again");
  for (const auto& [segment, summary] : segments) {
    Require(EncodingOf(again.at(segment)) == EncodingOf(summary), "and so do their summaries");
  }

  state.Log()->Write(0, Bytes(kHeaderBytes, '\xFF'));
  SecondCopy copy(state.Rows(), state.Log(), kMiB);
  for (const auto& [segment, summary] : segments) {
    for (PageNumber page = 0; page < summary.Pages(); ++page) {
      const SharedBytes image = copy.GoodPage({segment, page}, summary);
      Require(!image || Crc32c(*image) == summary.crcs.at(page), "no wrong page is served");
    }
  }
  return true;
}

}  // namespace

Target LogRecordTarget() { return {"log_record", RecordSeeds, DecodeRecord}; }
Target IntentLogTarget() { return {"intent_log", LogSeeds, ReplayLog}; }
Target CatalogTarget() { return {"catalog", CatalogSeeds, ReadCatalog}; }

}  // namespace clogfs::fuzz
