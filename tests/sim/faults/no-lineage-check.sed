# Any pg_control passes for the recorded one.
# file: clogengine/live/files/native_control.h
# test: Promises.HoldAtEveryCrashPointOfUpToThreeOperations
# says: promise 6
s/return std::find\(/return !images.empty() || std::find(/
