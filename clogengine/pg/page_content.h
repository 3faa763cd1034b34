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

bool IsOneByteRepeated(ByteView bytes);

// Four commits, with which people fill a file of pg_xact that they make up.
inline constexpr char kFourCommitsByte = '\x55';
// The pages of such a file. It shows by commits for XIDs that were never handed out: the first
// three, or those from `unused_from` on.
PageSet MadeUpPages(SegmentId segment, ByteView content, std::optional<Xid> unused_from);

}  // namespace clogfs
