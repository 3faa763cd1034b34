// Room for notes on billions of entries, in bounded memory. The first blocks are on the heap. The
// rest are mapped from a nameless temporary file, and only some of those are resident at a time.

#pragma once

#include <map>
#include <memory>
#include <vector>

#include "clogengine/pg/entries.h"
#include "iosched/descriptor.h"

namespace clogfs {

std::string TemporaryFolder();

class Scratch {
 public:
  struct Block {
    char* data = nullptr;  // Valid for as long as the Scratch is. Call Use before touching it.
    size_t spilled = 0;    // From 1. 0 if it is on the heap.
  };

  static constexpr uint64_t kMostBlockBytes = kMiB;

  explicit Scratch(uint64_t heap_bytes = 64 * kMiB) : heap_left_(heap_bytes) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  // Full of zeros. Throws a Problem if the temporary file cannot grow.
  Block Allocate(size_t bytes);

  char* Use(Block block) {
    if (block.spilled != 0 && !spilled_[block.spilled - 1].resident) BringIn(block.spilled - 1);
    return block.data;
  }

 private:
  struct Spilled {
    char* data = nullptr;
    size_t bytes = 0;
    bool resident = false;
  };

  void Grow();
  void BringIn(size_t index);

  uint64_t heap_left_;
  std::vector<char*> on_heap_;
  Descriptor file_;
  std::vector<char*> extents_;
  uint64_t extent_left_ = 0;
  std::vector<Spilled> spilled_;
  std::vector<size_t> resident_;
  uint64_t resident_bytes_ = 0;
};

// A note for each of 2^32 entries. It takes room only where one has been written.
template <typename Note>
class Column {
 public:
  static constexpr uint32_t kNotesPerBlock = 1 << 16;
  static_assert(kNotesPerBlock * sizeof(Note) <= Scratch::kMostBlockBytes);

  explicit Column(Scratch& scratch) : scratch_(scratch) {}

  Note Get(Entry entry) const {
    const size_t block = entry / kNotesPerBlock;
    return Has(block) ? NotesOf(block)[entry % kNotesPerBlock] : Note{};
  }

  Note& At(Entry entry) {
    const size_t block = entry / kNotesPerBlock;
    if (!Has(block)) Make(block);
    return NotesOf(block)[entry % kNotesPerBlock];
  }

  // False only if none has been written there. The range does not wrap.
  bool MayHave(EntryRange range) const {
    for (size_t block = range.first / kNotesPerBlock; block <= range.last / kNotesPerBlock;) {
      if (Has(block++)) return true;
    }
    return false;
  }

  // Those that differ from an unwritten one, in order.
  template <typename Take>
  void ForEach(const Take& take) const {
    for (size_t block = 0; block < blocks_.size(); ++block) {
      for (uint32_t place = 0; Has(block) && place < kNotesPerBlock; ++place) {
        const Note note = NotesOf(block)[place];
        if (note != Note{}) take(static_cast<Entry>(block * kNotesPerBlock + place), note);
      }
    }
  }

 private:
  [[gnu::cold]] void Make(size_t block) {
    blocks_.resize(std::max(blocks_.size(), block + 1));
    blocks_[block] = scratch_.Allocate(kNotesPerBlock * sizeof(Note));
  }

  bool Has(size_t block) const { return block < blocks_.size() && blocks_[block].data != nullptr; }
  Note* NotesOf(size_t block) const {
    return reinterpret_cast<Note*>(scratch_.Use(blocks_[block]));
  }

  Scratch& scratch_;
  std::vector<Scratch::Block> blocks_;
};

// The same for entries of 64 bits, with a Column for each 2^32 of them that has any note.
template <typename Note>
class WideColumn {
 public:
  explicit WideColumn(Scratch& scratch) : scratch_(scratch) {}

  Note Get(WideEntry entry) const {
    const auto column = columns_.find(entry >> 32);
    return column == columns_.end() ? Note{} : column->second.Get(static_cast<Entry>(entry));
  }

  Note& At(WideEntry entry) {
    return columns_.try_emplace(entry >> 32, scratch_).first->second.At(static_cast<Entry>(entry));
  }

  bool MayHave(EntryRange range) const {
    for (auto at = columns_.lower_bound(range.first >> 32);
         at != columns_.end() && at->first <= range.last >> 32; ++at) {
      const WideEntry start = at->first << 32;
      const EntryRange part{std::max(range.first, start) - start,
                            std::min<WideEntry>(range.last - start, ~Entry{0})};
      if (at->second.MayHave(part)) return true;
    }
    return false;
  }

 private:
  Scratch& scratch_;
  std::map<uint64_t, Column<Note>> columns_;
};

}  // namespace clogfs
