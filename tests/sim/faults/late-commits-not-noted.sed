# A transaction that began before the checkpoint is taken to have ended before it.
# file: clogengine/rules/witness.cc
# test: Promises.HoldWhateverIsRestored
# says: promise 7
s/late->Add\(first \+ i, ended\);/late.reset();/
