# In strict mode, the server's fsync of a segment syncs nothing.
# file: clogengine/live/syncing/journal.cc
# test: Promises.HoldAtEveryCrashPointInStrictMode
# says: promise 3
/group_\.Sync\(scope\);/d
