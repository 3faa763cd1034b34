# With protection off, a new worker syncs a page without writing it again.
# file: clogengine/live/segments.cc
# test: Unprotected.ANewWorkerMakesUpForASyncErrorThatDiedWithTheOldOne
# says: could not sync
s/WriteNative\(page\.segment, .*/file->MarkDirty();/
