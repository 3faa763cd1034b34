// What can be told of a page from its bytes alone.

#pragma once

#include "clogengine/pg/segment.h"

namespace clogfs {

bool IsBlank(ByteView bytes);

// Whether `page` is `whole`, but for sectors that are zeros.
bool IsPartOf(ByteView page, ByteView whole);

// Whether a server could have written this page, or a power cut could have made it out of two that
// one did write. In doubt the answer is yes. Zeros are always possible, and part of a page never.
// So is any one byte repeated in pg_xact, even 0xFF: a commit of very many subtransactions passes
// through that.
bool IsPossible(PageId id, ByteView page);

// Whether it is a page of pg_xact that is right only in the middle of a huge commit.
bool HasManySubCommitted(PageId id, ByteView page);

}  // namespace clogfs
