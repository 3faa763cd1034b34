// How two images of a page differ, and which is the later. The server fills entries in and leaves
// the filled ones alone, except that a sub-committed transaction goes on to commit or abort.

#pragma once

#include <vector>

#include "clogengine/pg/entries.h"
#include "iosched/bytes.h"

namespace clogfs {

// One place in which two images differ: a transaction's status or commit time, a multixact's
// offset, a member's XID, or a member's lock mode.
struct Difference {
  // How one image has the place. Only pg_xact has kCommitted, and there kFilled is an abort.
  enum class Value { kOpen, kFilled, kCommitted };

  WideEntry entry = 0;
  uint32_t bit = 0;  // From the start of the page.
  uint32_t bits = 0;
  Value one = Value::kOpen;
  Value other = Value::kOpen;

  bool OnlyInOne() const { return one != Value::kOpen && other == Value::kOpen; }
  bool OnlyInOther() const { return one == Value::kOpen && other != Value::kOpen; }
  bool Conflicts() const { return one != Value::kOpen && other != Value::kOpen; }
};

// What an image lacks at its end counts as zeros.
std::vector<Difference> Differences(PageId page, ByteView one, ByteView other);

// For a page of pg_xact: a bit for each of the 64 transactions from `index` on that has committed
// or aborted.
uint64_t EndedAmong(ByteView page, uint32_t index);

// Gives `image` the place as `source` has it.
void TakePlace(const Difference& place, ByteView source, Bytes& image);

// Whether the server could have made `later` out of `earlier`. So it has lost nothing.
bool CouldFollow(Slru slru, ByteView earlier, ByteView later);

// Whether `other` has something final for an entry that `image` leaves open.
bool KnowsMore(Slru slru, ByteView image, ByteView other);

}  // namespace clogfs
