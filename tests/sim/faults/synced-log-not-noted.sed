# Damage in the middle of the log passes for a torn end.
# file: clogengine/state/state_folder.cc
# test: Promises.HoldWhateverIsDamaged
# says: a start on sound files was refused
s/replayed_end\(\) < synced/& \&\& false/
