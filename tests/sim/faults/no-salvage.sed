# A state that does not open is given up whole.
# file: clogengine/state/state_folder.cc
# test: Promises.HoldWhateverIsDamaged
# says: promise 5
s/if \(!HasMarker\(\)\) return nullptr/if (true) return nullptr/
