// Keeps clogfs's state out of the room that the server may need. rules/reserve.h says how much.
#pragma once

#include <atomic>
#include <memory>

#include "clogengine/base/settings.h"
#include "clogengine/host/surroundings.h"
#include "clogengine/rules/reserve.h"
#include "clogengine/state/trash.h"

namespace clogfs {

class Room {
 public:
  static constexpr const char* kTooLittle =
      "the disk has too little free space or too few free inodes, and the server comes first";

  Room(std::shared_ptr<Directory> global, Clock& clock, const EngineSettings& settings,
       Trash& trash)
      : global_(std::move(global)), clock_(clock), settings_(settings), trash_(trash) {}

  // As of the last Keep.
  bool MayGrow() const { return may_grow_; }
  uint64_t SpareBytes() const { return spare_bytes_; }  // Beyond the reserve.
  uint64_t ReserveBytes() const { return reserve_bytes_; }

  // Throws ENOSPC if so many more bytes would take the last of the room, without which no server
  // starts.
  void Require(uint64_t bytes) const;

  // The rest is for one thread at a time.

  // Empties the trash as far as need be, and says how crowded the disk still is. `log_bytes` is the
  // size of the log in use, or of one that is `to_be_made`.
  Crowding Keep(uint64_t log_bytes, bool to_be_made = false);
  // Whether the state must go. Changes nothing on the disk.
  bool IsCrowdedOut();
  // Whether the last of these calls found the free space near the reserve.
  bool IsClose() const { return is_close_; }
  // The size of the log that a new state can afford, once the old one has gone. 0 for none.
  uint64_t ForNewLog();

 private:
  struct Supplies {
    Supply bytes;
    Supply inodes;
  };

  Supplies Measure(uint64_t headway_bytes);

  const std::shared_ptr<Directory> global_;
  Clock& clock_;
  const EngineSettings& settings_;
  Trash& trash_;

  std::atomic<bool> may_grow_ = true;
  std::atomic<uint64_t> reserve_bytes_ = 0;
  std::atomic<uint64_t> spare_bytes_ = 0;
  bool is_close_ = false;
  TreeSize state_;
  Clock::Instant next_measuring_;
};

}  // namespace clogfs
