#include "clogengine/audit/cluster/notes.h"

#include <filesystem>

#include "clogengine/audit/cluster/undo_folder.h"
#include "clogengine/base/encoding.h"
#include "clogengine/state/state_folder.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

std::optional<Bytes> ReadNote(const ClusterView& view, StatePart part) try {
  const std::unique_ptr<Directory> global = view.folder->OpenDirectory("global/.");
  return ReadIfPresent(*global, Locate(*global, part));
} catch (const std::system_error&) {
  return std::nullopt;
}

void WriteNote(const ClusterView& view, StatePart part, ByteView note) {
  const std::unique_ptr<Directory> global = view.folder->OpenDirectory("global/.");
  if (!HasAnyState(*global) || !StateFolder::WhyUnusable(*global).empty() ||
      ReadNote(view, part) == note)
    return;
  MakeStateFolders(*global);
  const std::filesystem::path path = Locate(*global, part);
  ReplaceFile(*MakePoolDisk(), *global->OpenDirectory(path.parent_path()), path.filename(), note,
              StateFileMode(*global));
}

Bytes ResetNoteOf(uint64_t system_id, const ControlFile& reset) {
  Bytes note;
  Put(note, system_id);
  Put(note, reset.checkpoint);
  Put(note, reset.next_xid);
  Put(note, reset.next_multixact);
  Put<uint32_t>(note, reset.next_member);
  if (reset.next_member >> 32 != 0) Put<uint32_t>(note, reset.next_member >> 32);
  Put(note, Crc32c(note));
  return note;
}

}  // namespace

std::optional<ControlFile> NotedReset(const ClusterView& view) {
  const std::optional<Bytes> note = ReadNote(view, StatePart::kLastReset);
  const size_t short_size = ResetNoteOf(0, {}).size();
  if (!note || note->size() < short_size) return std::nullopt;
  const ControlFile reset{.checkpoint = GetAt<WalLocation>(*note, 8),
                          .next_xid = GetAt<Xid>(*note, 16),
                          .next_multixact = GetAt<Entry>(*note, 20),
                          .next_member = note->size() > short_size ? GetAt<uint64_t>(*note, 24)
                                                                   : GetAt<uint32_t>(*note, 24)};
  const bool is_past = reset.checkpoint <= view.control.checkpoint &&
                       !Precedes(view.control.next_xid, reset.next_xid);
  if (!is_past || note != ResetNoteOf(view.control.system_id, reset)) return std::nullopt;
  return reset;
}

void NoteReset(const ClusterView& view, const ControlFile& reset) {
  // A checkpoint's record does not name the cluster.
  WriteNote(view, StatePart::kLastReset,
            ResetNoteOf(reset.system_id != 0 ? reset.system_id : view.control.system_id, reset));
}

// A page is given out anew only once the counter has come round to it.
PageSet HarmlessPages::Of(SegmentId segment, const ControlFile& now, bool is_the_same) const {
  if (!pages.contains(segment) || as_of.system_id != now.system_id ||
      as_of.checkpoint > now.checkpoint ||
      now.FullNextXid() - as_of.FullNextXid() >= uint64_t{1} << 31)
    return {};
  const Slru slru = segment.slru;
  const WideEntry then = NextEntry(as_of, slru);
  const uint64_t used_since = Steps(slru, then, NextEntry(now, slru));
  if (used_since > 0 && used_since >= Steps(slru, then, EntriesOf(segment).first)) return {};
  const PageId next = PageHolding(slru, then);
  const bool has_later_entries = used_since > 0 && next.segment == segment && !is_the_same;
  return has_later_entries ? pages.at(segment) & FirstPages(next.page) : pages.at(segment);
}

HarmlessPages NotedHarmless(const ClusterView& view) try {
  const Bytes note = ReadNote(view, StatePart::kHarmless).value_or("");
  Decoder data(note);
  if (data.Get<uint32_t>() != Crc32c(ByteView(note).substr(sizeof(uint32_t)))) return {};
  HarmlessPages harmless{{.system_id = data.Get<uint64_t>(),
                          .checkpoint = data.Get<WalLocation>(),
                          .next_xid_epoch = data.Get<uint32_t>(),
                          .next_xid = data.Get<Xid>(),
                          .next_multixact = data.Get<Entry>(),
                          .next_member = data.Get<uint64_t>()}};
  while (!data.Done()) {
    const SegmentId segment{data.Get<Slru>(), data.Get<SegmentNumber>()};
    harmless.pages[segment] = data.Get<uint32_t>();
  }
  return harmless;
} catch (const Malformed&) {
  return {};
}

void NoteHarmless(const ClusterView& view, const HarmlessPages& harmless) {
  const ControlFile& then = harmless.as_of;
  Bytes body;
  Put(body, then.system_id);
  Put(body, then.checkpoint);
  Put(body, then.next_xid_epoch);
  Put(body, then.next_xid);
  Put(body, then.next_multixact);
  Put(body, then.next_member);
  for (const auto& [segment, pages] : harmless.pages) {
    Put(body, segment.slru);
    Put(body, segment.number);
    Put<uint32_t>(body, pages.to_ulong());
  }
  Bytes note;
  Put(note, Crc32c(body));
  WriteNote(view, StatePart::kHarmless, note + body);
}

}  // namespace clogfs
