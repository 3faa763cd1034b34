// Which of two images of a page is the later. The server fills entries in and leaves the filled
// ones alone, except that a sub-committed transaction goes on to commit or abort.

#pragma once

#include "clogengine/entries.h"
#include "iosched/bytes.h"

namespace clogfs {

// Whether the server could have made `later` out of `earlier`. So it has lost nothing.
bool CouldFollow(Slru slru, ByteView earlier, ByteView later);

// Whether `other` has something final for an entry that `image` leaves open.
bool KnowsMore(Slru slru, ByteView image, ByteView other);

// Whether two images of a pg_xact page differ on a transaction that is older than `xid`.
bool DifferBefore(Xid xid, PageId page, ByteView one, ByteView other);

}  // namespace clogfs
