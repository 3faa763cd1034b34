# Healing and reading can run in the middle of a write.
# file: clogengine/live/segments.cc
# test: Promises.HoldInLongHistoriesWithConcurrentCallers
# says: promise [1-6]
/SegmentLocks::Guard lock\(/d
