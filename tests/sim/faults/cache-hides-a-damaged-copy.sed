# The scrubber takes a cached page for a sound catalog.
# file: clogengine/state/second_copy.cc
# test: Promises.HoldWhateverIsDamaged
# says: was not mended
s/return StoredPage\(page, summary\) != nullptr/return GoodPage(page, summary) != nullptr/
