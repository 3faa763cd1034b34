# A checkpoint reaches pg_control without a barrier.
# file: clogengine/live/serving/gate.cc
# test: Promises.HoldAtEveryCrashPointOfUpToThreeOperations
# says: promise 2
s/NeedsBarrier\(/false \&\& &/
