# A directory's fsync is treated as a segment's.
# file: clogengine/live/serving/slru_directory.cc
# test: Promises.HoldAtEveryCrashPointOfUpToThreeOperations
# says: promise 3
s/Target::kDirectory/Target::kSegment/
