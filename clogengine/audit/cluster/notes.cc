#include "clogengine/audit/cluster/notes.h"

#include <filesystem>

#include "clogengine/audit/cluster/undo_folder.h"
#include "clogengine/base/encoding.h"
#include "clogengine/state/state_folder.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

std::optional<Bytes> ReadResetNote(const ClusterView& view) try {
  const std::unique_ptr<Directory> global = view.folder->OpenDirectory("global/.");
  return ReadIfPresent(*global, Locate(*global, StatePart::kLastReset));
} catch (const std::system_error&) {
  return std::nullopt;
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
  const std::optional<Bytes> note = ReadResetNote(view);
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
  const std::unique_ptr<Directory> global = view.folder->OpenDirectory("global/.");
  if (!HasAnyState(*global) || !StateFolder::WhyUnusable(*global).empty()) return;
  const Bytes note = ResetNoteOf(view.control.system_id, reset);
  if (ReadResetNote(view) == note) return;
  MakeStateFolders(*global);
  const std::filesystem::path path = Locate(*global, StatePart::kLastReset);
  ReplaceFile(*MakePoolDisk(), *global->OpenDirectory(path.parent_path()), path.filename(), note,
              0600);
}

}  // namespace clogfs
