# A barrier syncs a file that has lost its name, and reports success.
# file: clogengine/live/syncing/barriers.cc
# test: Promises.HoldWhateverIsDamaged
# says: promise 2
s/^bool Barriers::RestoreNames\(\) \{/& return false;/
