# A copy of files that are half restored is held against the rest of them.
# file: clogengine/live/healing/lineage.cc
# test: Promises.HoldWhateverIsRestored
# says: gave up
s/ \|\| lifecycle_\.Now\(\)\.provisional//
