# With protection off, a new worker syncs a page without writing it again.
# file: clogengine/live/healing/healer.cc
# test: Unprotected.ANewWorkerMakesUpForASyncErrorThatDiedWithTheOldOne
# says: could not sync
s/files_\.Write\(page\.segment, .*/file->MarkDirty();/
