// What one source of evidence says of one entry.

#pragma once

#include <string>

#include "clogengine/pg/slru_entry.h"

namespace clogfs {

// A place in the evidence's list of sources.
using SourceId = uint8_t;
inline constexpr SourceId kOwnWal = 0;
inline constexpr SourceId kHintBits = 1;
inline constexpr SourceId kWalBeyondGap = 2;
// The other archives follow those, and then the backups.
constexpr SourceId SourceOfArchive(size_t place) {
  return place == 0 ? kOwnWal : kWalBeyondGap + place;
}

struct EvidenceSource {
  enum class Kind { kWal, kBackup, kRows };
  enum class Trust {
    kProves,
    kUnproven,  // Nothing ties it to this cluster's history. It is used only with consent.
    kUnused,
  };

  std::string name;
  Kind kind = Kind::kWal;
  Trust trust = Trust::kProves;
  std::string remark;  // Whole sentences.
};

// From weakest to strongest.
enum class Strength : uint8_t {
  kNone,
  kDisputed,  // Sources of equal rank disagree.
  kUnproven,
  kOpen,      // The entry is empty as far as the WAL goes. A file that has more may be right.
  kRecent,    // True, but it came after the redo point, so recovery has yet to put it in the files.
  kOptional,  // True, but a server may have left the entry empty.
  kExpected,  // The same, though only an old release would, or after a change of settings.
  kBinding,   // True, and the files must agree.
};

struct Claim {
  Claim() = default;
  Claim(EntryValue value, SourceId from, Strength how)
      : main(value.main), extra(value.extra), source(from), strength(how) {}

  EntryValue Value() const { return {main, extra}; }
  bool Proves() const { return strength >= Strength::kOpen; }
  bool IsFinal() const { return strength > Strength::kOpen; }
  bool operator==(const Claim&) const = default;

  uint64_t main = 0;
  uint16_t extra = 0;
  SourceId source = 0;
  Strength strength = Strength::kNone;
};

}  // namespace clogfs
