# Anyone's fsync is deferred while the server's are.
# file: clogengine/live/serving/slru_directory.cc
# test: Promises.HoldAtEveryCrashPointOfUpToThreeOperations
# says: promise 3
s/MayDeferFor\(\w+\)/Now().MayDefer()/
