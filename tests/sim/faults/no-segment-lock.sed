# Healing and reading can run in the middle of a write.
# file: clogengine/live/files/segment_locks.h
# test: Promises.HoldInLongHistoriesWithConcurrentCallers
# says: promise [1-6]
/locks\.released_\.wait\(/d
