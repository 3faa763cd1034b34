# Damage in the middle of the log passes for a torn end.
# file: clogengine/state/state_folder.cc
# test: Promises.HoldWhateverIsDamaged
# says: promise 6
s/replayed_end\(\) < synced/& \&\& false/
