#include "lab/rescues/truth.h"

#include <fmt/format.h>

#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/wal_layout.h"
#include "lab/rescues/load.h"

namespace clogfs::lab::rescues {
namespace {

// That would be most of the copy.
void CopyWithoutOldWal(const Cluster& from, const Cluster& to) {
  const ControlFile control = ViewOfFolder(from.data()).control;
  MakeClusterFolder(to.data());
  std::vector<std::string> rest = {"cp", "-a", "-t", to.data(), "--"};
  for (const auto& entry : std::filesystem::directory_iterator(from.data())) {
    if (entry != from.WalFolder()) rest.push_back(entry.path());
  }
  RunOrThrow({rest});
  MakeClusterFolder(to.WalFolder());
  for (const auto& entry : std::filesystem::directory_iterator(from.WalFolder())) {
    const std::string name = entry.path().filename();
    const bool is_old =
        wal::IsSegmentName(name) &&
        wal::StartOf(name, control.wal_segment_bytes) + control.wal_segment_bytes <= control.redo;
    if (is_old || !entry.is_regular_file()) continue;
    copy_file(entry, to.WalFolder() / name);
    GiveToClusterUser(to.WalFolder() / name);
  }
}

}  // namespace

Truth::Truth(const Past& past) : past_(past), truth_(ReadSlrus(past.truth, version_)) {}

// An abort and no outcome come to the same. A server can leave out a commit time, and before 14
// the offset of a multixact that a crash cut off.
bool Truth::IsTrue(SegmentId segment, uint32_t index, EntryValue value) const {
  const auto file = truth_.find(segment);
  const EntryValue truth =
      file == truth_.end() ? EntryValue() : GetEntry(segment.slru, file->second, index);
  if (segment.slru == Slru::kXact) return (value == kCommittedValue) == (truth == kCommittedValue);
  if (value.Empty() || !truth.Empty()) return value == truth || (value.Empty() && truth.Empty());
  const clogfs::Entry entry = EntriesOf(segment).first + index;
  if (segment.slru != Slru::kCommitTs) return IsOffsets(segment.slru);
  return IsTrue(PageHolding(Slru::kXact, entry).segment, entry % EntriesPerSegment(Slru::kXact),
                kCommittedValue);
}

void Truth::Fail(const std::string& what, SegmentId segment, uint32_t index,
                 EntryValue value) const {
  throw Problem(fmt::format("{} {} of \"{}\" {}", EntryNoun(segment.slru),
                            EntriesOf(segment).first + index, PathOf(segment, version_), what),
                fmt::format("It has {} and {}.", value.main, value.extra));
}

std::array<uint64_t, 3> Truth::RequireProofs(Judge& judge) const {
  std::array<uint64_t, 3> by_kind{};
  for (const SegmentVerdict& one : judge.verdicts().segments) {
    const Rebuilt rebuilt = judge.JudgeSegment(one.segment).rebuilt;
    for (uint32_t i = 0; i < rebuilt.bases.size(); ++i) {
      if (!rebuilt.rewritten[i / EntriesPerPage(one.segment.slru)] ||
          rebuilt.bases[i] >= kAsInTheFile)
        continue;
      const EvidenceSource& source = judge.verdicts().sources.at(rebuilt.bases[i]);
      if (source.trust != EvidenceSource::Trust::kProves) continue;
      const EntryValue value = GetEntry(one.segment.slru, rebuilt.content, i);
      if (!IsTrue(one.segment, i, value))
        Fail("is wrongly proven by " + source.name, one.segment, i, value);
      ++by_kind.at(static_cast<size_t>(source.kind));
    }
  }
  return by_kind;
}

void Truth::RequireFiles(const ControlFile& control) const {
  SlruFiles files = ReadSlrus(past_.cluster->data(), version_);
  const Slru offsets = OffsetsSlru(version_);
  const auto file = truth_.find(PageHolding(offsets, control.oldest_multixact).segment);
  const WideEntry oldest_member =
      file == truth_.end()
          ? control.next_member
          : GetEntry(offsets, file->second, control.oldest_multixact % EntriesPerSegment(offsets))
                .main;
  for (const auto& [segment, content] : truth_) {
    const Slru slru = segment.slru;
    const WideEntry oldest = IsMembers(slru)       ? oldest_member
                             : IsOffsets(slru)     ? control.oldest_multixact
                             : slru == Slru::kXact ? control.oldest_xid
                                                   : control.oldest_commit_ts_xid;
    const WideEntry first = EntriesOf(segment).first;
    if (files[segment] == content) continue;
    for (uint32_t i = 0; i < PagesIn(content.size()) * EntriesPerPage(slru); ++i) {
      if (Steps(slru, oldest, first + i) >= Steps(slru, oldest, NextEntry(control, slru)) ||
          Wrapped(slru, first + i) < 3)
        continue;
      const EntryValue value = GetEntry(slru, files[segment], i);
      // No row leads to an entry that the server left empty.
      if (slru != Slru::kXact && GetEntry(slru, content, i).Empty()) continue;
      if (!IsTrue(segment, i, value)) Fail("is wrong after the repair", segment, i, value);
    }
  }
}

std::string Truth::WrongRows(const Path& folder) const {
  std::string wrong;
  MakeClusterFolder(folder);
  try {
    Cluster copy(past_.cluster->postgres(), folder);
    CopyWithoutOldWal(*past_.cluster, copy);
    copy.Configure({{"fsync", "off"}, {"statement_timeout", "20s"}});
    copy.Start();
    const std::string digest = DigestOfTables(copy);
    if (digest != past_.digest) wrong = fmt::format("It has {}, not {}.", digest, past_.digest);
    copy.Connect().Query("vacuum freeze");
    copy.Kill();
  } catch (const std::exception& error) {
    wrong += fmt::format("{} {}", error.what(), Problem::From(error).detail());
  }
  remove_all(folder);
  return wrong;
}

}  // namespace clogfs::lab::rescues
