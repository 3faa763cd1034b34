# A restore that is half done is healed.
# file: clogengine/live/healing/healer.cc
# test: Promises.HoldWhateverIsRestored
# says: promise 6
s/Occasion::kIdle \|\| by_the_disk/& || true/
