# A mount writes commits for which only the WAL vouches.
# file: clogengine/live/healing/healer.cc
# test: Promises.HoldWhateverIsRestored
# says: promise 7
s/if \(treatment\.occasion != Occasion::kMount\)/if (true)/
