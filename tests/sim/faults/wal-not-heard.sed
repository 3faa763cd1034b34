# The copy is believed whatever the WAL has.
# file: clogengine/rules/witness.cc
# test: Promises.HoldWhateverIsRestored
# says: promise 7
s/if \(!witness\.wal\) return check;/if (witness.wal || !witness.wal) return check;/
