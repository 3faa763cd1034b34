# Healing overwrites native bytes and keeps nothing.
# file: clogengine/live/healing/healer.cc
# test: Promises.HoldAtEveryCrashPointOfUpToThreeOperations
# says: promise 6
s/trash_\.KeepDisplaced\(/if (false) &/
