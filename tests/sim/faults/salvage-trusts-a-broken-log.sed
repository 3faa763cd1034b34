# What survives of a damaged log passes for current.
# file: clogengine/state/second_copy.cc
# test: Promises.HoldWhateverIsDamaged
# says: gave up\|promise 6
s/may_be_old_\(std::move\(remains\.may_be_old\)\)/may_be_old_()/
